package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// commandFirst moves the command's name ahead of any flags, so that they work on either side of it.
func commandFirst(args []string) []string {
	known := knownSettings()
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if !strings.HasPrefix(args[i], "-") {
			return slices.Concat(args[i:i+1], args[:i], args[i+1:])
		}
		if s, ok := known[strings.TrimLeft(args[i], "-")]; ok && s.TakesValue() {
			i++
		}
	}
	return args
}

// detachValues reads -oyaml and -nshop as kubectl does. A long flag with one dash, such as -node, stays what it is.
func detachValues(args []string) (detached []string) {
	known, flags := knownSettings(), beforeDashes(args)
	likeKubectl := slices.ContainsFunc(commands(), func(c command) bool { return c.readsObjects && slices.Contains(flags, c.name) })
	for _, arg := range flags {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "-"), "=")
		if _, long := known[name]; !long && len(name) > 1 && slices.Contains([]string{"-o", "-n", "-l"}, arg[:2]) && likeKubectl {
			detached = append(detached, arg[:2], arg[2:])
		} else {
			detached = append(detached, arg)
		}
	}
	return append(detached, args[len(flags):]...)
}

// beforeDashes returns the words that can be flags.
func beforeDashes(args []string) []string {
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}

// helpAlone lets --help end a half-typed line. The library would take the argument for a help topic.
func helpAlone(args []string) []string {
	flags := beforeDashes(args)
	if len(flags) > 1 && (slices.Contains(flags, "--help") || slices.Contains(flags, "-h")) {
		if args[0] == "help" {
			return args[:1]
		}
		return []string{args[0], "--help"}
	}
	return args
}

// checkEmptyBools refuses what an unset variable leaves of --yes=$SURE. The library would read it as true.
func checkEmptyBools(args []string) error {
	known := knownSettings()
	for _, arg := range beforeDashes(args) {
		name, empty := strings.CutSuffix(strings.TrimSpace(arg), "=")
		if s, ok := known[strings.TrimLeft(name, "-")]; ok && empty && strings.HasPrefix(name, "-") && s.IsBoolFlag() {
			return fmt.Errorf("%s: the value is empty", name)
		}
	}
	return nil
}

// asksForJSON finds the output format for a line that could not be parsed.
func asksForJSON(args []string) bool {
	known, flags := knownSettings(), beforeDashes(args)
	for i, arg := range flags {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(flags) {
			value = flags[i+1]
		}
		if s, ok := known[strings.TrimLeft(name, "-")]; ok && strings.HasPrefix(name, "-") && s.name() == flagOutput {
			return value == "json"
		}
	}
	return os.Getenv(variableOf(flagOutput)) == "json"
}
