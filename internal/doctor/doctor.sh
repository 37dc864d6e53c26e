# shellcheck shell=sh

# All names are looked up at once, and each answers on a line of its own, so that one that hangs hides no other.
resolve_names() {
  command -v getent >/dev/null || exit 0
  for name; do printf 'asked %s\n' "$name"; done
  for name; do
    getent ahosts "$name" | while read -r address kind _; do [ "$kind" != STREAM ] || printf 'found %s %s\n' "$name" "$address"; done &
  done
  wait
}
