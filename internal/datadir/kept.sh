# shellcheck shell=sh
# These work on what runs have kept, whichever run that was.

# print_kept FOLDER prints the KiB and the name of each folder in it.
print_kept() {
  for dir in "$1"/*; do
    if [ -d "$dir" ] && [ ! -L "$dir" ]; then size=$(du -sk "$dir"); printf '%s %s\n' "${size%%[!0-9]*}" "${dir##*/}"; fi
  done
}

delete_kept() { fenced_rm -rf "$1"; rmdir "${1%/*}" 2>/dev/null || :; }
