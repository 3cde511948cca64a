# shellcheck shell=bash
# Completion for bash. The tool answers from its own tables.
_covey() {
    local word answers='' typed=${COMP_WORDS[COMP_CWORD]}
    answers=$("${COMP_WORDS[0]/#\~/$HOME}" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
    COMPREPLY=()
    for word in $answers; do
        [[ $word != "$typed"* ]] || COMPREPLY+=("$word")
    done
}

complete -o default -F _covey covey
