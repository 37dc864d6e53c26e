package launch

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
	"sigs.k8s.io/yaml"
)

// JoinFlags say how an etcd member with no data finds its cluster. etcd refuses to start with two ways.
var JoinFlags = []string{"initial-cluster", "initial-cluster-state", "discovery", "discovery-endpoints", "discovery-srv", "discovery-srv-name", "discovery-token"}

// Join is the members that a new one joins, as --initial-cluster has them.
type Join string

// Flags returns the flags that make etcd join.
func (j Join) Flags() []string {
	return []string{"--initial-cluster=" + string(j), "--initial-cluster-state=existing"}
}

// Applied returns the flags that etcd must have once it is set to join.
func (j Join) Applied(flags map[string]string) map[string]string {
	flags = maps.Clone(flags)
	maps.DeleteFunc(flags, func(name, _ string) bool { return slices.Contains(JoinFlags, name) })
	flags["initial-cluster"], flags["initial-cluster-state"] = string(j), "existing"
	return flags
}

// WithoutJoinFlags leaves out the words that are one of JoinFlags or its value. text returns what a word says.
func WithoutJoinFlags[Word any](words []Word, text func(Word) string) (kept []Word) {
	for i := 0; i < len(words); i++ {
		switch name, _, joined, isFlag := cutFlag(text(words[i]), Etcd); {
		case !isFlag || !slices.Contains(JoinFlags, name):
			kept = append(kept, words[i])
		case !joined:
			i++
		}
	}
	return kept
}

// Words returns a whole command that starts etcd as s does, but joins. etcd's variables for joining must be unset for it.
func (j Join) Words(s Settings) ([]string, error) {
	words := append(WithoutJoinFlags(s.Command.Words, func(word string) string { return word }), j.Flags()...)
	if source := unknownIn(strings.Join(words, " ")); source != "" {
		return nil, fmt.Errorf("takes a flag from %s, which is known only when it runs; write the value out", source)
	}
	return words, nil
}

// Config returns etcd's configuration file, set to join. Its comments are lost.
func (j Join) Config(text []byte) ([]byte, error) {
	settings := map[string]any{}
	if err := yaml.Unmarshal(text, &settings); err != nil {
		return nil, err
	}
	edited := map[string]any{"initial-cluster": string(j), "initial-cluster-state": "existing"}
	for name, value := range settings {
		if lower := strings.ToLower(name); !slices.Contains(JoinFlags, lower) && lower != "discovery-config" {
			edited[name] = value
		}
	}
	return yaml.Marshal(edited)
}

// ScriptAt returns the index of the script among the words of a command such as sh -c SCRIPT, or -1.
func ScriptAt(words []string) int {
	if at, isScript := scriptAt(words); isScript {
		return at
	}
	return -1
}

// Script returns a shell script that starts etcd to join. Only the command that starts etcd changes, so the caller must
// check the result: a variable may hold one of the flags.
func (j Join) Script(text string) (string, error) {
	s := &script{text: text, program: Etcd, command: &Command{Env: map[string]string{}}}
	if err := s.follow(); err != nil {
		return "", errors.New("the shell script has no plain command that runs etcd")
	}
	var words []string
	for _, word := range WithoutJoinFlags(s.start.Args, func(word *syntax.Word) string {
		value, _ := expand.Literal(s.expansion(), word) // The whole command has just been expanded.
		return value
	}) {
		words = append(words, s.source(word))
	}
	for _, flag := range j.Flags() {
		quoted, err := syntax.Quote(flag, syntax.LangPOSIX)
		if err != nil {
			return "", err
		}
		words = append(words, quoted)
	}
	args := s.start.Args
	return text[:args[0].Pos().Offset()] + strings.Join(words, " ") + text[args[len(args)-1].End().Offset():], nil
}
