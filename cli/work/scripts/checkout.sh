# Puts the working files of each module in a state. Arguments: whether setup has just run, and then
# for each module its path, its present state or -, the new state, and its head or -.
# shellcheck shell=sh
command -v git >/dev/null || { echo "the template has no git" >&2 && exit 127; }
top=$PWD after_setup=$1
shift
while [ $# -gt 0 ]; do
    cd "$top/$1" || exit
    if [ "$2" != - ]; then
        git read-tree --reset "$2"
    elif [ -d .git/lfs ] && command -v git-lfs >/dev/null; then
        git config --remove-section filter.lfs
        git lfs install --local --skip-repo >/dev/null
    fi
    # What setup has made is not the agent's work.
    if [ "$after_setup" = yes ]; then
        mkdir -p .git/info
        git ls-files -z --others --exclude-standard --directory --no-empty-directory | tr '\0' '\n' |
            sed 's/[][*?\\ ]/\\&/g; s,^,/,' >>.git/info/exclude
    fi
    git read-tree -u --reset "$3"
    if [ "$4" = - ]; then
        git read-tree --empty
    elif [ "$4" != "$3" ]; then
        git read-tree --reset "$4"
    fi
    shift 4
done
