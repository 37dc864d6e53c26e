package main

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// invocation is a command with its settings checked.
type invocation struct {
	command command
	// argument is the first, and more are the rest.
	argument string
	more     []string
	out      *ui.UI
	values   map[string][]string
	// typed names the options that were on the command line.
	typed map[string]bool
	// acting is set once the cluster may be changed.
	acting  bool
	closers []func() error
}

// newInvocation takes each option from its flag, or else its variable, or else the configuration file, or else etcdctl's variable.
func newInvocation(c command, parsed *cli.Command, out *ui.UI) (*invocation, error) {
	in := &invocation{command: c, argument: parsed.Args().First(), more: parsed.Args().Tail(), out: out, values: map[string][]string{}, typed: map[string]bool{}}
	for _, o := range c.allOptions() {
		if in.typed[o.name] = parsed.IsSet(o.name); in.typed[o.name] {
			if err := in.set(o, dashed(o.name), flagValues(parsed, o)...); err != nil {
				return nil, err
			}
		} else if err := in.setFromVariable(o, o.variable()); err != nil {
			return nil, err
		}
	}
	out.JSON = in.text("output") == "json"
	if err := in.readConfig(); err != nil {
		return nil, err
	}
	out.JSON = in.text("output") == "json"
	// A shell that was set up for etcdctl must not redirect a command that names its masters.
	for _, o := range c.allOptions() {
		if o.etcdctl != "" && (o.name != "endpoints" || !in.namesMasters()) {
			if err := in.setFromVariable(o, o.etcdctl); err != nil {
				return nil, err
			}
		}
	}
	return in, c.checkArguments(parsed.Args().Slice())
}

func flagValues(parsed *cli.Command, o option) []string {
	switch o.kind {
	case toggle:
		return []string{strconv.FormatBool(parsed.Bool(o.name))}
	case list, repeated:
		return parsed.StringSlice(o.name)
	}
	return []string{parsed.String(o.name)}
}

// set leaves an option alone if a source of higher rank has set it.
func (in *invocation) set(o option, source string, given ...string) (err error) {
	if !in.has(o.name) {
		if in.values[o.name], err = o.parse(given); err != nil {
			return fmt.Errorf("%s: %w", source, err)
		}
	}
	return nil
}

func (in *invocation) setFromVariable(o option, variable string) error {
	switch value := os.Getenv(variable); {
	case value == "":
		return nil
	case o.kind == repeated:
		return in.set(o, variable, strings.FieldsFunc(value, func(r rune) bool { return r == '\n' || r == '\r' })...)
	default:
		return in.set(o, variable, value)
	}
}

func (in *invocation) readConfig() error {
	if !in.has("config") {
		return nil
	}
	entries, err := readConfig(in.text("config"))
	for _, o := range in.command.allOptions() {
		if entry, given := entries[o.name]; given && err == nil {
			err = in.set(o, fmt.Sprintf("%s, line %d: %s", in.text("config"), entry.line, o.name), entry.values...)
		}
	}
	return err
}

func (c command) checkArguments(args []string) error {
	names := strings.Fields(c.argument)
	if len(args) > len(names) && c.needs != "" {
		return fmt.Errorf("unexpected argument %q; the form is: %s", args[len(names)], c.synopsis())
	}
	if len(args) > len(names) {
		return fmt.Errorf("unexpected argument %q", args[len(names)])
	}
	if len(args) == 2 && names[1] == "TYPE" && strings.Contains(args[1], "/") {
		names = names[:2] // TYPE/NAME stands for both.
	}
	for i, name := range names {
		// An unset variable must not pass for an argument that was left out.
		if given := i < len(args); given && args[i] == "" || !given && !strings.HasPrefix(name, "[") {
			return fmt.Errorf("%s needs a %s, as in: etcd-restore %s", c.name, strings.Trim(name, "[]"), c.examples[0])
		}
	}
	return nil
}

func (in *invocation) close() {
	for _, closer := range in.closers {
		_ = closer()
	}
}

func (in *invocation) readsStdin() bool { return in.argument == "-" || slices.Contains(in.more, "-") }

func (in *invocation) has(name string) bool      { return len(in.values[name]) > 0 }
func (in *invocation) list(name string) []string { return in.values[name] }
func (in *invocation) on(name string) bool       { return in.text(name) == "true" }

func (in *invocation) text(name string) string {
	if in.has(name) {
		return in.values[name][0]
	}
	if i := slices.IndexFunc(in.command.options, func(o option) bool { return o.name == name }); i >= 0 {
		return in.command.options[i].standard
	}
	return knownOptions()[name].standard
}

func (in *invocation) duration(name string) time.Duration {
	d, _ := parseDuration(in.text(name)) // The value was checked when it was set.
	return d
}

func (in *invocation) count(name string) int {
	n, _ := strconv.Atoi(in.text(name)) // The value was checked when it was set.
	return n
}

func (in *invocation) misuse(format string, args ...any) error {
	return outcome.New(outcome.Usage, format, args...).Hint("see: etcd-restore %s --help", in.command.name)
}

// retype returns those of the options that were on the command line, as shell text.
func (in *invocation) retype(options []option, except ...string) string {
	var words []string
	for _, o := range options {
		switch {
		case !in.typed[o.name] || slices.Contains(except, o.name):
		case o.kind == repeated:
			for _, value := range in.values[o.name] {
				words = append(words, dashed(o.name), shell.Quote(value))
			}
		case o.kind != toggle:
			words = append(words, dashed(o.name), shell.Quote(strings.Join(in.values[o.name], ",")))
		case in.on(o.name):
			words = append(words, dashed(o.name))
		default:
			words = append(words, dashed(o.name)+"=false")
		}
	}
	return strings.Join(words, " ")
}
