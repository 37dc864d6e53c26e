package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

func manCommand() command {
	return command{
		name: "man", summary: "write the manual pages into a folder", argument: "DIR",
		help:     "Writes etcd-restore.1, and a page for each command.",
		examples: []string{"man /usr/local/share/man/man1"},
		run: func(_ context.Context, in *invocation) error {
			if err := os.MkdirAll(in.argument, 0o755); err != nil {
				return err
			}
			for name, text := range manualPages() {
				if err := os.WriteFile(filepath.Join(in.argument, name+".1"), []byte(text), 0o644); err != nil {
					return err
				}
			}
			return nil
		},
	}
}

// roff keeps a text's dashes, backslashes and leading dots from being read as markup.
var roff = strings.NewReplacer(`\`, `\e`, "-", `\-`, "\n.", "\n\\&.", "\n'", "\n\\&'").Replace

// manualPages is written here, since version 3 of the library has no manual pages.
func manualPages() map[string]string {
	heading := func(name, summary, synopsis string) string {
		return fmt.Sprintf(".TH %s 1 \"\" \"etcd\\-restore %s\"\n.SH NAME\n%s \\- %s\n.SH SYNOPSIS\n%s\n.SH DESCRIPTION\n",
			roff(strings.ToUpper(name)), roff(currentVersion()), roff(name), roff(summary), roff(synopsis))
	}
	pages := map[string]string{}
	index := heading("etcd-restore", purpose, programForm) + ".nf\n" + roff(overview()) + "\n.fi\n.SH COMMANDS\n"
	for _, c := range commands() {
		name := "etcd-restore-" + c.name
		index += fmt.Sprintf(".TP\n.BR %s (1)\n%s\n", roff(name), roff(c.summary))
		page := heading(name, c.summary, c.synopsis()) + roff(c.help) + "\n.SH OPTIONS\n"
		for _, s := range c.settings() {
			page += fmt.Sprintf(".TP\n\\fB%s\\fR\n%s\n", roff(s.form()), roff(s.described()))
		}
		pages[name] = page + ".SH EXAMPLES\n.nf\n" + roff("etcd-restore "+strings.Join(c.examples, "\netcd-restore ")) + "\n.fi\n.SH SEE ALSO\n.BR etcd\\-restore (1)\n"
	}
	pages["etcd-restore"] = index
	return pages
}
