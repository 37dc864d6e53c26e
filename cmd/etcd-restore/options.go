package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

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

var (
	commonOptions = []option{
		{name: "output", aliases: []string{"o", "w"}, usage: "print the result as `FORMAT`: text or json", standard: "text", check: oneOf("text", "json")},
		{name: "config", usage: "read flags from a YAML `FILE`"},
	}
	dryRunOption = option{name: "dry-run", kind: toggle, usage: "show the plan, and change nothing"}
)

// knownOptions has every command's options, by name and alias. One configuration file serves all commands.
func knownOptions() map[string]option {
	known := map[string]option{}
	for _, c := range commands() {
		for _, o := range c.allOptions() {
			for _, name := range append([]string{o.name}, o.aliases...) {
				known[name] = o
			}
		}
	}
	return known
}

func (o option) flag() cli.Flag {
	switch o.kind {
	case toggle:
		return &cli.BoolFlag{Name: o.name, Aliases: o.aliases, Usage: o.usage, Category: o.group, HideDefault: true}
	case list, repeated:
		return &cli.StringSliceFlag{Name: o.name, Aliases: o.aliases, Usage: o.usage, Category: o.group}
	}
	return &cli.StringFlag{Name: o.name, Aliases: o.aliases, Usage: o.usage, Category: o.group, DefaultText: o.standard, OnlyOnce: true}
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

func oneOf(choices ...string) func(string) error {
	return func(value string) error {
		if !slices.Contains(choices, value) {
			return fmt.Errorf("%q is not one of: %s", value, strings.Join(choices, ", "))
		}
		return nil
	}
}

func isDuration(value string) error {
	_, err := parseDuration(value)
	return err
}

// parseDuration takes a bare number as seconds.
func parseDuration(value string) (time.Duration, error) {
	spelled := value
	if _, err := strconv.ParseFloat(value, 64); err == nil {
		spelled += "s"
	}
	spelled = daysOrWeeks.ReplaceAllStringFunc(spelled, func(part string) string {
		n, _ := strconv.ParseFloat(part[:len(part)-1], 64)
		return strconv.FormatFloat(n*map[byte]float64{'d': 24, 'w': 7 * 24}[part[len(part)-1]], 'f', -1, 64) + "h"
	})
	d, err := time.ParseDuration(spelled)
	if err != nil || d <= 0 || d > 100*365*24*time.Hour {
		return 0, fmt.Errorf("%q is not a length of time such as 90s, 5m, 12h or 30d", value)
	}
	return d, nil
}

var daysOrWeeks = regexp.MustCompile(`\d*\.?\d+[dw]`)

func isCount(value string) error {
	if n, err := strconv.Atoi(value); err != nil || n < 0 {
		return fmt.Errorf("%q is not a whole number", value)
	}
	return nil
}
