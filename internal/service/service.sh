# shellcheck shell=sh

# park_copy LIVE PARKED FILE SIZE parks standard input in place of a manifest that is missing.
park_copy() {
  if [ -e "$1/$3" ] || [ -e "$2/$3" ]; then discard_input; exit; fi
  mkdir -p "$2"
  fenced_write "$2/$3" "$4"
}
