# Labels each sync call in a script with its function and its number there, as in: SYNC_CALL=swap_data/2 sync "$data"
# A function named sync_* counts as a sync where it is called, and the syncs inside it inherit that label.
/^[a-z_]+\(\) *[{(]/ { name = substr($0, 1, index($0, "(") - 1); count = 0 }
/^ *#/ || name ~ /^sync_/ { print; next }
{
  done = ""; rest = $0 " "
  while (match(rest, /[ ;({|&]sync(_[a-z_]+)?[ ;)]/)) {
    done = done substr(rest, 1, RSTART) "SYNC_CALL=" name "/" ++count " "
    rest = substr(rest, RSTART + 1)
  }
  print done substr(rest, 1, length(rest) - 1)
}
