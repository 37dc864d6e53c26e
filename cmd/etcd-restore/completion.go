package main

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v3"
)

func completionCommand() command {
	return command{
		name: "completion", summary: "print a completion script for a shell", argument: "SHELL",
		help:     "SHELL is bash, zsh, fish or pwsh. Have the shell read the script when it starts.",
		examples: []string{"completion bash > /etc/bash_completion.d/etcd-restore"},
	}
}

func configureCompletion(c *cli.Command) {
	c.Hidden, c.Usage, c.CustomHelpTemplate = false, completionCommand().summary, asTemplate(completionCommand().helpText())
	for _, shell := range c.Commands {
		shell.Hidden = true // Otherwise the library prints a page of its own.
	}
	c.Command("bash").Action = func(_ context.Context, c *cli.Command) error {
		_, err := io.WriteString(c.Root().Writer, bashCompletion())
		return err
	}
}

// bashCompletion replaces the library's script, which needs the bash-completion package and
// evaluates the half-typed line. Where nothing matches, bash completes a file's name.
func bashCompletion() string {
	var names []string
	var cases strings.Builder
	for _, c := range commands() {
		flags, words := []string{"--help"}, ""
		if c.name == "completion" {
			words = "bash zsh fish pwsh"
		}
		for _, s := range c.settings() {
			flags = append(flags, dashed(s.name()))
		}
		names = append(names, c.name)
		fmt.Fprintf(&cases, "      %s) flags='%s' words='%s'; break ;;\n", c.name, strings.Join(flags, " "), words)
	}
	return fmt.Sprintf(bashScript, strings.Join(names, " "), cases.String())
}

const bashScript = `_etcd_restore() {
  local current=${COMP_WORDS[COMP_CWORD]} flags='--help --version' words='%s help' i
  for ((i = 1; i < COMP_CWORD; i++)); do
    case ${COMP_WORDS[i]} in
%s    esac
  done
  if [[ $current == -* ]]; then words=$flags; fi
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o bashdefault -o default -F _etcd_restore etcd-restore
`
