# shellcheck shell=sh

print_route() { ip route get "$1"; }
