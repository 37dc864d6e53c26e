package scenarios

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// hint is a line of advice that ends in a command, or that names a flag to add to the last one.
type hint struct{ line, command, flags string }

var (
	hintedCommand = regexp.MustCompile(`(?:: |-> |^\s*)(etcd-restore [a-z-]+ .*)$`)
	hintedFlags   = regexp.MustCompile(`(?:add|accept the risk with|only then, go on with) (--fresh-hosts|--(?:without|waive) [a-z0-9,-]+)`)
	powerOff      = regexp.MustCompile(`if (.*) cannot be fixed now, power it off|power off (.*) and keep`)
	complaint     = regexp.MustCompile(`(?m)^(?:error: .*|  fault +[^:]*)`)
)

// hintsIn reads text as the operator does, and JSON by its hint fields.
func hintsIn(r sandbox.Result) (hints []hint) {
	text := r.Stderr + r.Stdout
	var d struct {
		Findings      []finding
		Hints         []string
		Error, Result struct{ Hints []string }
	}
	if json.Unmarshal([]byte(r.Stdout), &d) == nil {
		text = strings.Join(slices.Concat(d.Hints, d.Error.Hints, d.Result.Hints), "\n")
		for _, f := range d.Findings {
			text += "\n" + f.Hint
		}
	}
	text, _, _ = strings.Cut(text, "To do it") // A dry run's own command is no hint.
	for line := range strings.SplitSeq(text, "\n") {
		if match := hintedCommand.FindStringSubmatch(line); match != nil {
			hints = append(hints, hint{line: line, command: match[1]})
		} else if match := hintedFlags.FindStringSubmatch(line); match != nil {
			hints = append(hints, hint{line: line, flags: match[1]})
		}
	}
	return hints
}

// kind is a hint's command, with the flags that change what it does.
func (h hint) kind() string {
	words := strings.Fields(h.command)
	kind := words[1]
	for _, flag := range []string{"--run", "--remove-only", "--fresh-hosts", "--data-from", "--without"} {
		if slices.Contains(words, flag) {
			kind += " " + flag
		}
	}
	return kind
}

// wantFollowedHints fails a scenario that provokes a kind of hint which TestHints does not follow.
func (s *scene) wantFollowedHints(r sandbox.Result) {
	s.t.Helper()
	for _, h := range hintsIn(r) {
		if h.command != "" && !strings.HasSuffix(h.command, " --help") && !followedKinds[h.kind()] {
			s.t.Errorf("no situation in TestHints follows a hint of the kind %q: %s", h.kind(), h.line)
		}
	}
}

// operator does what hints say, and nothing else.
type operator struct {
	*scene
	// fix repairs the fault. It is nil if that cannot be done, and the operator then passes over hints that ask for it.
	fix func()
	// last is the command that ran last, and result what came of it.
	last   []string
	result sandbox.Result
	// complaints are those that the commands have made so far.
	complaints []string
}

// try runs a command. It fails if that is wrong usage, or ends as an earlier one did: the hints would then lead in a circle.
func (o *operator) try(args ...string) {
	o.t.Helper()
	if !slices.Contains([]string{"doctor", "status", "list", "verify", "backup", "diff"}, args[0]) && !slices.Contains(args, "--yes") {
		args = append(slices.Clone(args), "--yes")
	}
	r, err := o.Run(o.t.Context(), args...)
	o.check(err)
	o.t.Logf("etcd-restore %s: %s", strings.Join(args, " "), r)
	o.wantFollowedHints(r)
	said := strings.Join(complaint.FindAllString(r.Stdout+r.Stderr, -1), "\n")
	if r.ExitCode == 2 || r.ExitCode != 0 && slices.Contains(o.complaints, said) {
		o.t.Fatal("the hint led to no progress")
	}
	o.last, o.result, o.complaints = args, r, append(o.complaints, said)
}

// follow takes the first hint that the operator can act on and that is of the given kind, if one is given.
func (o *operator) follow(kind string) {
	o.t.Helper()
	hints := hintsIn(o.result)
	i := slices.IndexFunc(hints, func(h hint) bool {
		isWanted := kind == "" || h.flags == kind || h.command != "" && h.kind() == kind
		return isWanted && (o.fix != nil || !asksForAFix(h))
	})
	if i < 0 {
		o.t.Fatalf("there is no hint %q to follow among %q", kind, hints)
	}
	h := hints[i]
	if asksForAFix(h) {
		o.fix()
	}
	if h.flags == "--waive fenced" {
		h.line = o.result.Stderr // What must come first has a line of its own.
	}
	if match := powerOff.FindStringSubmatch(h.line); match != nil {
		for _, n := range o.Nodes {
			if strings.Contains(match[1]+match[2], n.Name) {
				n.PowerOff()
			}
		}
	}
	if h.command == "" {
		o.try(slices.Concat(o.last, strings.Fields(h.flags))...)
		return
	}
	o.try(o.words(h.command)[1:]...)
}

func asksForAFix(h hint) bool {
	return strings.Contains(h.line, " is fixed, ") || strings.Contains(h.line, "fix what the error names")
}

// words fills in a command's placeholders, and leaves the quoting to a shell.
func (o *operator) words(command string) []string {
	o.t.Helper()
	if strings.Contains(command, "--run RUN") {
		command = strings.Replace(command, "RUN", o.runsWithData()[0], 1)
	}
	command = strings.NewReplacer("BACKUP", o.backup, "OTHER-MASTER", "master-1", "MASTER", "master-0").Replace(command)
	out, err := exec.Command("sh", "-c", `printf '%s\0' `+command).Output()
	o.check(err)
	return strings.Split(strings.TrimSuffix(string(out), "\x00"), "\x00")
}
