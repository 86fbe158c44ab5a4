# Merges a commit of the host's into the head, and into the uncommitted work. A conflict in either
# changes neither, and gives the status 3. Arguments: the commit, its branch, and the next base. It
# follows state.sh.
# shellcheck shell=sh disable=SC2154
git update-ref "refs/remotes/host/$2" "$1"
take_state
if [ -z "$head" ] || git merge-base --is-ancestor "$head" "$1"; then
    next=$1
elif git merge-base --is-ancestor "$1" "$head"; then
    next=$head
else
    tree=$(git merge-tree --write-tree "$head" "$1") || exit 3
    next=$(git commit-tree --no-gpg-sign -p "$head" -p "$1" -m "Merge host/$2" "$tree")
fi
if [ "$next" != "$head" ]; then
    [ ! -e .git/MERGE_HEAD ] && [ ! -d .git/rebase-merge ] && [ ! -d .git/rebase-apply ] || exit 3
    tree=$next
    [ "$state" = "$head" ] ||
        tree=$(git merge-tree --write-tree --allow-unrelated-histories "$state" "$next") || exit 3
    git read-tree -m -u "$state" "$tree" || exit 3
    unset GIT_INDEX_FILE
    git reset --quiet "$next"
fi
git update-ref refs/bulkhead/base "$3"
