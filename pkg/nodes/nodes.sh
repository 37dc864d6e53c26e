# shellcheck shell=sh

# print_user_id prints a line each: the user's ID, their name, and what the login shell made of a quoted word.
print_user_id() {
  user_id=$(id -u)
  printf '%s\n' "$user_id" "${USER:-}" "${ETCD_RESTORE_QUOTED:-}"
}

# read_files LARGEST DEEPEST PATH... prints four fields for each file, each ended by a NUL:
# which PATH it is under, the rest of its path, its listing and its content.
read_files() {
  largest=$1 deepest=$2; shift 2
  index=0
  for top; do walk '' 0; index=$((index + 1)); done
}

walk() {
  if [ -f "$top$1" ]; then
    # A file that has gone since it was listed is missing, like any other.
    listing=$(TIME_STYLE=+%s ls -dnL "$top$1") || return 0
    printf '%s\0%s\0%s\0' "$index" "$1" "$listing"
    file=$top$1
    # shellcheck disable=SC2086 # This splits the listing into its fields.
    { set -f; set -- $listing; set +f; }
    [ "$5" -gt "$largest" ] || base64 <"$file" || [ ! -e "$file" ]
    printf '\0'
  elif [ -d "$top$1" ] && [ "$2" -lt "$deepest" ]; then
    for entry in "$top$1"/* "$top$1"/.[!.]* "$top$1"/..?*; do walk "${entry#"$top"}" $(($2 + 1)); done
  fi
}

# read_blocks FILE FIRST COUNT
read_blocks() { dd if="$1" bs=4096 skip="$2" count="$3"; }

# print_entries PATH... prints what each is, or nothing, and then a NUL.
print_entries() {
  for entry; do
    if [ -L "$entry" ]; then printf 'link %s' "$(readlink "$entry")"
    elif [ -d "$entry" ]; then printf folder
    elif [ -e "$entry" ]; then printf file
    fi
    printf '\0'
  done
}
