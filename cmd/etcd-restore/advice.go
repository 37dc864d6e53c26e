package main

import (
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// advise adds what only the command line knows to an error: the state it leaves, and the next step.
func (in *invocation) advise(err error) error {
	if err == nil {
		return nil
	}
	if in.changesCluster() && !in.acting {
		err = withState(err, "nothing was changed")
	}
	e := outcome.Of(err)
	if advice := outcome.Hintf("%s", store.Advice(err)); !advice.IsZero() && !slices.Contains(e.Hints, advice) {
		e.Hints = append([]outcome.Hint{advice}, e.Hints...)
	}
	if _, aboutPath := errors.AsType[*fs.PathError](err); aboutPath && len(e.Hints) == 0 {
		if in.command.argument == "STORE" {
			e.Hints = []outcome.Hint{{Text: "check the path; STORE is the folder or URL that was given to backup --to"}}
		} else {
			e.Hints = []outcome.Hint{{Text: "check that path and its permissions, and run the command again"}}
		}
	}
	e.Hints = slices.Concat(e.Hints, in.suggestPrefix(err))
	for i, hint := range e.Hints {
		if hint.Command == "etcd-restore doctor" {
			e.Hints[i].Command = strings.TrimSpace(hint.Command + " " + in.doctorFlags())
		}
	}
	return &e
}

// withState leaves alone an error that knows its state, and wrong usage, which never starts anything.
func withState(err error, state string) error {
	e := outcome.Of(err)
	if len(e.State) == 0 && e.Code != outcome.Usage {
		e.State = []string{state}
	}
	return &e
}

func (in *invocation) doctorFlags() string {
	if in.namesMasters() {
		return in.accessFlags()
	}
	return "--node MASTER"
}
