package main

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func FuzzParseDuration(f *testing.F) {
	for _, seed := range []string{"90", "1.5d", "2w3d4h", "-1s", "NaN", "1e3"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := parseDuration(text)
		if err != nil {
			return
		}
		if standard, err := time.ParseDuration(text); err == nil && standard != d {
			t.Errorf("%q is %s, and to Go %s", text, d, standard)
		}
		if again, err := parseDuration(d.String()); d <= 0 || again != d {
			t.Errorf("%q is %s, which reads as %s, %v", text, d, again, err)
		}
	})
}

func FuzzRearrangingArgumentsLosesNothing(f *testing.F) {
	f.Add("--node a restore latest --dry-run")
	f.Add("get latest pods -oyaml -nshop -node a -- -lx")
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		moved, detached := commandFirst(args), detachValues(args)
		if !slices.Equal(slices.Sorted(slices.Values(moved)), slices.Sorted(slices.Values(args))) {
			t.Errorf("%q became %q", args, moved)
		}
		if strings.Join(detached, "") != strings.Join(args, "") {
			t.Errorf("%q became %q", args, detached)
		}
		for _, changed := range [][]string{moved, detached} {
			if !slices.Equal(changed[len(beforeDashes(changed)):], args[len(beforeDashes(args)):]) {
				t.Errorf("%q became %q, which differs after the dashes", args, changed)
			}
		}
	})
}

func FuzzAFlagIsNeverAValue(f *testing.F) {
	for _, seed := range []string{"a, b", "a, --dry-run", "--yes", "-", "On", ""} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, given string) {
		for _, name := range []string{"ssh-key", "without", "identity"} {
			s := restoreCommand().settings().only(name)[0]
			if s.Set(name, given) != nil {
				continue
			}
			values, isList := s.Get().([]string)
			if !isList {
				values = []string{s.Get().(string)}
			}
			if slices.ContainsFunc(values, func(v string) bool { return v == "" || len(v) > 1 && v[0] == '-' }) {
				t.Errorf("%q gave %q", given, values)
			}
			if !slices.Equal(s.typed, values) {
				t.Errorf("%q gave %q, and a hint would have %q", given, values, s.typed)
			}
		}
	})
}
