package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// commandFirst moves the command's name ahead of any flags, so that they work on either side of it.
func commandFirst(args []string) []string {
	known := knownOptions()
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		if !strings.HasPrefix(args[i], "-") {
			return slices.Concat(args[i:i+1], args[:i], args[i+1:])
		}
		if o, ok := known[strings.TrimLeft(args[i], "-")]; ok && o.kind != toggle {
			i++
		}
	}
	return args
}

// detachValues reads -oyaml and -nshop as kubectl does. A long flag with one dash, such as -node, stays what it is.
func detachValues(args []string) (detached []string) {
	known, flags := knownOptions(), beforeDashes(args)
	for _, arg := range flags {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "-"), "=")
		if _, long := known[name]; !long && len(name) > 1 && slices.Contains([]string{"-o", "-n", "-l"}, arg[:2]) && slices.ContainsFunc(flags, readsObjects) {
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

// checkToggles refuses what an unset variable leaves of --yes=$SURE. The library would read it as true.
func checkToggles(args []string) error {
	known := knownOptions()
	for _, arg := range beforeDashes(args) {
		flag, empty := strings.CutSuffix(strings.TrimSpace(arg), "=")
		if empty && strings.HasPrefix(flag, "-") && known[strings.TrimLeft(flag, "-")].kind == toggle {
			return fmt.Errorf("%s: its value is empty", flag)
		}
	}
	return nil
}

// asksForJSON finds the output format for a line that could not be parsed.
func asksForJSON(args []string) bool {
	known, flags := knownOptions(), beforeDashes(args)
	for i, arg := range flags {
		name, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(flags) {
			value = flags[i+1]
		}
		if strings.HasPrefix(name, "-") && known[strings.TrimLeft(name, "-")].name == "output" {
			return value == "json"
		}
	}
	return os.Getenv(known["output"].variable()) == "json"
}
