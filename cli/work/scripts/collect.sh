# Prints a line with the state, a line with the objects of LFS, and a pack. Arguments: the module's
# path, what the host has as lines of ^NAME, and the module's own submodules. It follows state.sh.
# shellcheck shell=sh disable=SC2154
[ -d "$1/.git" ] || exit 0
cd "$1" || exit
known=$2
shift 2
take_state "$@"
git -c core.hooksPath=/dev/null update-ref refs/bulkhead/state "$state"
echo "$state"
for object in .git/lfs/objects/*/*/*; do printf '%s ' "${object##*/}"; done
echo
printf '%s\nrefs/bulkhead/base\n%s' "$state" "$known" |
    git rev-list --objects --ignore-missing --stdin | git pack-objects --quiet --stdout
