# shellcheck shell=sh

# print_member_files FOLDER prints the size and the name of each database and WAL file in it.
print_member_files() {
  for file in "$1"/db "$1"/*.snap.db "$1"/*.wal; do
    [ ! -f "$file" ] || printf '%s %s\n' "$(($(wc -c <"$file")))" "${file##*/}"
  done
}

# send_file COMPRESSOR FILE. The compressor may be empty.
send_file() { if [ -n "$1" ]; then "$1" -1 -c <"$2"; else cat "$2"; fi; }
