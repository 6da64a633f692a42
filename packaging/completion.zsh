#compdef vmscope
# Completion of vmscope for zsh. Commands and options come from --help, so they are never stale.

local -a offers
local dashes=${words[(i)--]}

if (( CURRENT == 2 )); then
  offers=(${(f)"$($words[1] --help 2>/dev/null | sed -n 's/^  \([a-z]\{1,\}\) */\1:/p')"})
  _describe command offers
elif [[ $words[2] == run ]] && (( dashes < CURRENT )); then
  shift dashes words
  (( CURRENT -= dashes ))
  _normal
elif [[ $words[CURRENT-1] == --source-path ]]; then
  _files -/
elif [[ $PREFIX == -* ]]; then
  offers=(${(f)"$($words[1] $words[2] --help 2>/dev/null |
    sed -n 's/^  [- ]... \{0,1\}\(--[a-z-]*\) *[A-Z=]* */\1:/p')"})
  _describe option offers
elif [[ $words[2] == attach && $words[CURRENT-1] != -* ]]; then
  _pids
else
  _files
fi
