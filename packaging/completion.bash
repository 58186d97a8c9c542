# shellcheck shell=bash
# Bash completion for weir.

# Sets the caller's `commands`, `flags` (each with what its value is called) and `operands`.
_weir_describe() {
  commands=() flags=() operands=''
  case $1 in
    # describe.c fills this in.
  esac
  flags[--help]=''
}

_weir_offer() { mapfile -t COMPREPLY < <(compgen "$@"); }

_weir_offer_paths() {
  case $1 in
    *FILE* | *EVENTS* | *ARGS*) _weir_offer -f -- "$2" ;;
    *DIR*) _weir_offer -d -- "$2" ;;
    *) return ;;
  esac
  compopt -o filenames 2>/dev/null
}

_weir() {
  local -A flags
  local commands operands command=weir word value='' current=${COMP_WORDS[COMP_CWORD]}
  _weir_describe "$command"
  # Bash makes three words of --flag=value.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $value ]]; then
      [[ $word == = ]] || value=''
    elif [[ $word == --* ]]; then
      value=${flags[$word]-}
    elif [[ " ${commands[*]} " == *" $word "* ]]; then
      command+=" $word"
      _weir_describe "$command"
    fi
  done

  COMPREPLY=()
  if [[ $value ]]; then
    _weir_offer_paths "$value" "${current#=}"
  elif [[ $current == -* ]]; then
    _weir_offer -W "${!flags[*]}" -- "$current"
  elif ((${#commands[@]})); then
    _weir_offer -W "${commands[*]}" -- "$current"
  else
    _weir_offer_paths "$operands" "$current"
  fi
  return 0
}

complete -F _weir weir
