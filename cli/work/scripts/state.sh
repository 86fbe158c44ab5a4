# The state of the working files, for the scripts that follow this one.
# shellcheck shell=sh disable=SC2034

# What a generator makes with its own `git init` is work too. git goes into such a directory once the
# index has anything below it, and then drops that entry, whose file is missing.
open_nested() {
    for _ in 1 2 3 4 5 6 7 8; do
        nested=$(git -c core.quotePath=false ls-files --others --exclude-standard | grep '/$') || break
        empty=$(git hash-object -w /dev/null)
        printf '%s\n' "$nested" | sed "s/^/100644 $empty\t/; s/\$/.bulkhead-absent/" |
            git update-index --index-info
    done
}

# A gitlink that no .gitmodules explains, and that the host has not sent, would lead nowhere.
drop_stray_links() {
    git -c core.quotePath=false ls-files --stage | sed -n 's/^160000 [^\t]*\t//p' |
        while IFS= read -r path; do
            [ ! -e "$path/.git" ] || printf '%s\n' "$@" | grep -qxFe "$path" ||
                git config --file .gitmodules --get-regexp '\.path$' | cut -d ' ' -f 2- | grep -qxFe "$path" ||
                git update-index --force-remove -- "$path"
        done
}

# Sets $head, which is empty before the first commit, and $state: a commit of the working files, which
# is the head or a child of it. The arguments are the submodules whose states it is to name.
take_state() {
    head=$(git rev-parse --quiet --verify HEAD) || :
    export GIT_INDEX_FILE="$PWD/.git/bulkhead-index.$$"
    trap 'rm -f ".git/bulkhead-index.$$"' EXIT
    [ ! -f .git/index ] || cp -p .git/index "$GIT_INDEX_FILE"
    drop_stray_links "$@"
    open_nested
    git add --all
    # A file that came uncommitted is the developer's, whatever is ignored here. That time marks
    # the host's commit of such files.
    if [ "$(git log -1 --format=%ct refs/bulkhead/base 2>/dev/null)" = 1000000000 ]; then
        git diff-tree --root -r -z --no-commit-id --name-only --diff-filter=A --ignore-submodules \
            refs/bulkhead/base | git update-index --add --remove --replace -z --stdin || :
    fi
    for child; do
        [ -d "$child/.git" ] || continue
        git update-index --add --cacheinfo 160000 \
            "$(GIT_DIR=$child/.git git rev-parse refs/bulkhead/state)" "$child"
    done
    tree=$(git write-tree) state=$head
    [ -n "$head" ] && [ "$tree" = "$(git rev-parse "$head^{tree}")" ] ||
        state=$(git commit-tree --no-gpg-sign ${head:+-p "$head"} -m "Uncommitted work" "$tree")
}
