# shellcheck shell=bash
# What every script shares.

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

# Where .ci/run puts the tools that Debian does not have.
tools=$root/.cache/tools
PATH=$PATH:$tools/bin:/usr/sbin

say() { printf '%s\n' "$*" >&2; }

fail() {
  say "${0##*/}: $*"
  exit 1
}

# Prints the comment that opens the running script.
usage() {
  sed -n '2,/^[^#]/s/^# \?//p' "$0"
  exit 0
}

usage_error() {
  say "${0##*/}: $* (try --help)"
  exit 2
}

# configure DIR [CMAKE_OPTION...] is quiet unless it fails. A folder keeps the generator it has.
configure() {
  local dir=$1 output
  shift
  [[ -f $dir/CMakeCache.txt ]] || ! command -v ninja >/dev/null || set -- -G Ninja "$@"
  output=$(cmake -S "$root" -B "$dir" "$@" 2>&1) || fail "CMake failed:"$'\n'"$output"
}

# compile DIR [TARGET...] shows progress on a terminal, and elsewhere only what the compiler says.
compile() {
  local command=(cmake --build "$1" --parallel "$(nproc)")
  shift
  (($# == 0)) || command+=(--target "$@")
  if [[ -t 2 ]]; then
    "${command[@]}" >&2
  else
    "${command[@]}" | sed -E '/^\[[ 0-9/%]+\] /d; /^ninja: no work/d' >&2
  fi
}
