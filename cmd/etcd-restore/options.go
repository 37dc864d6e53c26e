package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
)

type kind int

const (
	text kind = iota
	toggle
	list
	// repeated is a list whose values may hold commas. In a variable, each has a line.
	repeated
)

// option is a setting, whether it comes as a flag, a variable or a key in the configuration file.
type option struct {
	name    string
	aliases []string
	kind    kind
	// usage names the value in backquotes.
	usage    string
	standard string
	group    string
	check    func(value string) error
	// etcdctl is the variable of that program that stands in for the option.
	etcdctl string
}

const commonGroup = "Output and settings"

var (
	commonOptions = []option{
		{group: commonGroup, name: "output", aliases: []string{"o", "w"}, usage: "print the result as `FORMAT`: text or json", standard: "text", check: oneOf("text", "json")},
		{group: commonGroup, name: "config", usage: "read flags from a YAML `FILE`"},
	}
	dryRunOption = option{name: "dry-run", kind: toggle, usage: "show the plan, and change nothing"}
)

// withDefault gives one of a command's shared options a default of its own.
func withDefault(options []option, name, standard string) []option {
	options = slices.Clone(options)
	options[slices.IndexFunc(options, func(o option) bool { return o.name == name })].standard = standard
	return options
}

// knownOptions has every command's options, by name and alias. One configuration file serves all commands.
func knownOptions() map[string]option {
	known := map[string]option{}
	for _, c := range commands() {
		for _, o := range c.allOptions() {
			for _, name := range append([]string{o.name}, o.aliases...) {
				if _, seen := known[name]; !seen {
					known[name] = o
				}
			}
		}
	}
	return known
}

func (o option) flag() cli.Flag {
	switch o.kind {
	case toggle:
		return &cli.BoolFlag{Name: o.name, Aliases: o.aliases, Usage: o.meaning()}
	case list, repeated:
		return &cli.StringSliceFlag{Name: o.name, Aliases: o.aliases, Usage: o.meaning()}
	}
	return &cli.StringFlag{Name: o.name, Aliases: o.aliases, Usage: o.meaning(), OnlyOnce: true}
}

// form is how the flag is typed, such as "-n, --namespace NAMESPACE".
func (o option) form() string {
	var names []string
	for _, name := range append(slices.Clone(o.aliases), o.name) {
		names = append(names, dashed(name))
	}
	form := strings.Join(names, ", ")
	if o.kind != toggle {
		form += " " + strings.Split(o.usage, "`")[1]
	}
	if o.kind == list {
		form += ",..."
	}
	return form
}

func (o option) meaning() string { return strings.ReplaceAll(o.usage, "`", "") }

func (o option) described() string {
	if o.standard == "" {
		return o.meaning()
	}
	return o.meaning() + " (default: " + o.standard + ")"
}

func (o option) variable() string {
	return "ETCD_RESTORE_" + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

// parse brings the values from any source into one form, and checks them.
func (o option) parse(given []string) ([]string, error) {
	switch {
	case o.kind == list:
		given = strings.Split(strings.Join(given, ","), ",")
		for i := range given {
			given[i] = strings.TrimSpace(given[i])
		}
	case o.kind == repeated:
	case len(given) != 1:
		return nil, errors.New("it takes one value")
	case o.kind == toggle:
		switch strings.ToLower(given[0]) {
		case "true", "yes", "on", "1":
			return []string{"true"}, nil
		case "false", "no", "off", "0":
			return []string{"false"}, nil
		}
		return nil, fmt.Errorf("%q is neither true nor false", given[0])
	}
	for _, value := range given {
		switch {
		case value == "":
			return nil, errors.New("its value is empty")
		// Without this, "--ssh-key --dry-run" would be a real run.
		case strings.HasPrefix(value, "-") && value != "-":
			flag, _, _ := strings.Cut(value, "\n") // The rest may be a pasted key.
			return nil, fmt.Errorf("it needs a value, and %s looks like a flag", flag)
		case o.check != nil:
			if err := o.check(value); err != nil {
				return nil, err
			}
		}
	}
	return given, nil
}
