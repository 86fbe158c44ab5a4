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
    # What setup has made is not the agent's work. A long list would slow git down, and belongs in
    # .gitignore.
    if [ "$after_setup" = yes ]; then
        made=$(git ls-files -z --others --exclude-standard | tr '\0' '\n' | sed 's/[][*?\\ ]/\\&/g; s,^,/,')
        mkdir -p .git/info
        if [ "$(printf '%s\n' "$made" | wc -l)" -le 1000 ]; then
            printf '%s\n' "$made" >>.git/info/exclude
        else
            echo "setup has made over 1,000 files that git does not ignore; they count as work" >&2
        fi
    fi
    git read-tree -u --reset "$3"
    if [ "$4" = - ]; then
        git read-tree --empty
    elif [ "$4" != "$3" ]; then
        git read-tree --reset "$4"
    fi
    shift 4
done
