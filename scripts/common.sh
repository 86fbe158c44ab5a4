# What the scripts share. Sourcing it changes to the top of the checkout.
# shellcheck shell=bash

set -euo pipefail
shopt -s inherit_errexit
umask 022
export PATH=$PATH:/usr/local/bin:/usr/sbin:/sbin

cd "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/.." || exit

# Nothing is written to the checkout, where a run under sudo would leave files owned by root.
readonly SYSTEM_CACHE=${BULKHEAD_CACHE_DIR:-/var/cache/bulkhead}
if ((EUID == 0)); then
    cache=$SYSTEM_CACHE
else
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/bulkhead
fi
work=$cache/checkouts/$(pwd | sha256sum | cut -c 1-16)
# shellcheck disable=SC2034 # the scripts use them
readonly cache work LINTERS=$SYSTEM_CACHE/linters E2B_CLIENTS=$SYSTEM_CACHE/e2b-clients
# shellcheck disable=SC2034
readonly CLUSTER_TOOLS=$SYSTEM_CACHE/cluster-tools LAST_RELEASE=ce2bed4
# shellcheck disable=SC2034
readonly RELEASED=$SYSTEM_CACHE/released/$LAST_RELEASE E2B_LAB_CLIENTS=$SYSTEM_CACHE/e2b-lab-clients
readonly CONSOLE_PACKAGES=$SYSTEM_CACHE/console
export PYTHONDONTWRITEBYTECODE=1 RUFF_CACHE_DIR=$work/ruff MYPY_CACHE_DIR=$work/mypy

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }

die() {
    say "$@"
    exit "${failure_status:-1}"
}

# require_root REASON
require_root() { ((EUID == 0)) || die "$1, which needs root; run it with sudo"; }

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
    local output status=0
    output=$("$@" </dev/null 2>&1) || status=$?
    ((status == 0)) || printf '%s\n' "$output" >&2
    return "$status"
}

# configure NAME [MESON OPTION]...: makes the build directory $work/NAME unless it is there.
configure() {
    local directory=$work/$1
    shift
    [[ ! -f $directory/build.ninja ]] || return 0
    rm -rf "$directory"
    mkdir -p "$work"
    quietly meson setup -Dconsole_packages="$CONSOLE_PACKAGES" "$@" "$directory" ||
        die "cannot configure the build; run scripts/install-deps"
}

# build NAME [MESON OPTION]...
build() {
    configure "$@"
    quietly ninja -C "$work/$1" || die "the build failed; its directory is $work/$1"
}

# sources FIND-TEST...: lists the checkout's files. It does without git, which a tarball lacks.
sources() {
    find . -type d \( -name .git -o -name '.*_cache' -o -exec test -e '{}/build.ninja' \
        -o -e '{}/pyvenv.cfg' -o -e '{}/DEBIAN' \; \) -prune -o -type f \( "$@" \) -printf '%P\n' |
        LC_ALL=C sort
}

c_sources() { sources -name '*.[ch]'; }

# scripts_in SUFFIX INTERPRETERS: the files with that suffix, or whose first line names an interpreter.
# shellcheck disable=SC2016 # awk expands $0
scripts_in() {
    {
        sources -name "*.$1"
        sources ! -name '*.*' | xargs -r -d '\n' \
            awk -v pattern="^#!.*[/ ]($2)( |\$)" '$0 ~ pattern { print FILENAME } { nextfile }'
    } | LC_ALL=C sort -u
}

shell_sources() { scripts_in sh 'sh|bash'; }

python_sources() { scripts_in py python3; }

require_linters() {
    [[ -x $LINTERS/bin/ruff ]] || die "the linters are missing; run sudo scripts/install-deps --test"
}
