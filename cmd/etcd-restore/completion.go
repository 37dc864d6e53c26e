package main

import (
	"fmt"
	"strings"
)

// bashCompletion replaces the library's script, which needs the bash-completion package and
// evaluates the half-typed line. Where nothing matches, bash completes a file's name.
func bashCompletion() string {
	var names []string
	var cases strings.Builder
	for _, c := range commands() {
		flags := []string{"--help"}
		for _, o := range c.allOptions() {
			flags = append(flags, dashed(o.name))
		}
		names = append(names, c.name)
		fmt.Fprintf(&cases, "      %s) flags='%s' words=''; break ;;\n", c.name, strings.Join(flags, " "))
	}
	return fmt.Sprintf(bashScript, strings.Join(names, " "), cases.String())
}

const bashScript = `_etcd_restore() {
  local current=${COMP_WORDS[COMP_CWORD]} flags='--help --version' words='%s help completion' i
  for ((i = 1; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
%s      completion) flags='--help' words='bash zsh fish pwsh'; break ;;
    esac
  done
  if [[ $current == -* ]]; then words=$flags; fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o bashdefault -o default -F _etcd_restore etcd-restore
`
