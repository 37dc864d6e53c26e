# shellcheck shell=sh

# print_free_kib DIR
print_free_kib() {
  report=$(df -Pk "$1")
  printf '%s\n' "$report" | tail -n 1 | { read -r _ _ _ free _; echo "$free"; }
}

# hold_lock does nothing. Under the lock's guard, it fails if the lock was lost.
hold_lock() { :; }
