# Sets $head, which is empty before the first commit, and $state: a commit of the working files, which
# is the head or a child of it. The arguments are the submodules whose states it is to name.
# shellcheck shell=sh
take_state() {
    head=$(git rev-parse --quiet --verify HEAD) || :
    export GIT_INDEX_FILE="$PWD/.git/bulkhead-index.$$"
    trap 'rm -f ".git/bulkhead-index.$$"' EXIT
    [ ! -f .git/index ] || cp -p .git/index "$GIT_INDEX_FILE"
    git -c advice.addEmbeddedRepo=false add --all
    for child; do
        [ -d "$child/.git" ] || continue
        git update-index --add --cacheinfo 160000 \
            "$(GIT_DIR=$child/.git git rev-parse refs/bulkhead/state)" "$child"
    done
    tree=$(git write-tree) state=$head
    [ -n "$head" ] && [ "$tree" = "$(git rev-parse "$head^{tree}")" ] ||
        state=$(git commit-tree --no-gpg-sign ${head:+-p "$head"} -m "Uncommitted work" "$tree")
}
