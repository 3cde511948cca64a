#compdef covey
# Completion for zsh. The tool answers from its own tables.
local -a answers
answers=(${(f)"$(${~words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
compadd -a answers || _files
