# bash completion for bulkhead(1). Commands and options come from its --help, so they are never stale.
# shellcheck shell=bash

_bulkhead_offer() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}"); }

_bulkhead_sandboxes() { "$1" ls 2>/dev/null | awk 'NR > 1 { print $1; if ($3 != "-") print $3 }'; }

_bulkhead() {
    local program=$1 current=$2 previous=$3 names command help
    local words=("${COMP_WORDS[@]:1:COMP_CWORD-1}")
    COMPREPLY=()
    [[ " ${words[*]} " != *' -- '* ]] || return 0

    names=$("$program" --help | sed -n -E 's/^  ([a-z-]+( [a-z0-9-]+)?) .*/\1/p')
    command=$(grep -x -F -e "${words[0]-}" -e "${words[*]:0:2}" <<<"$names" | tail -n 1)
    if [[ -z $command ]]; then
        _bulkhead_offer "$(sed -n -E "s/^${words[0]:+${words[0]//[^a-z]/} }([a-z0-9-]+).*/\\1/p" <<<"$names")"
        return 0
    fi

    # shellcheck disable=SC2086 # a command may be two words
    help=$("$program" $command --help)
    if [[ $previous == --* && $help =~ \ \ "$previous"\ ([A-Z]+) ]]; then
        [[ $previous != *sandbox ]] || _bulkhead_offer "$(_bulkhead_sandboxes "$program")"
        [[ ${BASH_REMATCH[1]} != DIR ]] || compopt -o dirnames
        [[ ${BASH_REMATCH[1]} != FILE ]] || compopt -o default
    elif [[ $current == -* ]]; then
        _bulkhead_offer "$(grep -o -E '^  --[a-z-]+' <<<"$help")"
    elif [[ $command == work || $help == "usage: bulkhead $command [OPTION]... ID"* ]]; then
        _bulkhead_offer "$(sed -n "s/^$command //p" <<<"$names" && _bulkhead_sandboxes "$program")"
    elif [[ $command == cp ]]; then
        _bulkhead_offer "$(_bulkhead_sandboxes "$program" | sed 's/$/:/')"
        mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -f -- "$current")
        compopt -o nospace -o filenames
    elif [[ ${help%%$'\n'*} == *' FILE'* ]]; then
        compopt -o default
    fi
}

complete -F _bulkhead bulkhead
