# Completion of vmscope for bash. Commands and options come from --help, so they are never stale.
# shellcheck shell=bash

_vmscope_offer() {
  mapfile -t COMPREPLY < <(compgen -W "$1" -- "${COMP_WORDS[COMP_CWORD]}")
}

_vmscope() {
  local vmscope=$1 word=$2 before=$3 command=${COMP_WORDS[1]} i
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    _vmscope_offer "$("$vmscope" --help 2>/dev/null | awk '/^  [a-z]/ { print $1 }') --help --version"
    return
  fi
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ $command == run && ${COMP_WORDS[i]} == -- ]] || continue
    if declare -F _command_offset >/dev/null; then
      _command_offset $((i + 1))
    elif ((i + 1 == COMP_CWORD)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$word")
    fi
    return
  done
  case $command,$before in
    diff,--by) _vmscope_offer "function line category" ;;
    *,--by) _vmscope_offer "category library code function line thread process label" ;;
    *,--category) _vmscope_offer "jit interpreter gc compiler runtime native system unknown" ;;
    *,--format) _vmscope_offer "folded pprof callgrind html" ;;
    *,--mode) _vmscope_offer "cpu wall" ;;
    *,--publish) _vmscope_offer "jitdump perfmap vtune" ;;
    *,--source-path)
      mapfile -t COMPREPLY < <(compgen -d -- "$word")
      compopt -o filenames 2>/dev/null || true
      ;;
    *,--trigger) _vmscope_offer "auto timer perf thread" ;;
    *)
      [[ $word != -* ]] ||
        _vmscope_offer "$("$vmscope" "$command" --help 2>/dev/null |
          sed -n 's/^  [- ]... \{0,1\}\(--[a-z-]*\).*/\1/p')"
      ;;
  esac
}

complete -o default -F _vmscope vmscope
