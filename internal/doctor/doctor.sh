# shellcheck shell=sh

# All names are looked up in parallel, each with its own output line, so that one hanging look-up does not hide the others.
resolve_names() {
  command -v getent >/dev/null || exit 0
  for name; do printf 'asked %s\n' "$name"; done
  for name; do
    getent ahosts "$name" | while read -r address kind _; do [ "$kind" != STREAM ] || printf 'found %s %s\n' "$name" "$address"; done &
  done
  wait
}
