// Package launch works out the settings that a program starts with, from its command line, its environment and its
// configuration file. It reads all of those as data, runs nothing, and does no I/O.
package launch

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Etcd is the one program that also takes its settings from variables.
const Etcd = "etcd"

// Command is how a process is started. A part of it that is known only at that time is an Unknown.
type Command struct {
	Words []string
	Env   map[string]string
	// EnvIsComplete is true if a variable that Env lacks is known to be unset. A container's image may set more.
	EnvIsComplete bool
}

// No path, flag or address has these characters, which are for private use.
const unknownStart, unknownEnd = "\ue000", "\ue001"

// Unknown stands for a value that cannot be known in advance. source is how the user wrote it, such as $HOSTNAME.
func Unknown(source string) string {
	// A space would end the word, where a shell or systemd splits one.
	return unknownStart + strings.Join(strings.Fields(source), "\u00a0") + unknownEnd
}

var readable = strings.NewReplacer(unknownStart, "", unknownEnd, "", "\u00a0", " ").Replace

// unknownIn returns the source of the first Unknown in a text, or "".
func unknownIn(text string) string {
	_, rest, _ := strings.Cut(text, unknownStart)
	source, _, _ := strings.Cut(rest, unknownEnd)
	return readable(source)
}

// Settings are what a program runs with.
type Settings struct {
	// Command is the program's own, without the shell or the wrappers that start it.
	Command Command
	// Through is a program that is started in its place and may pass it anything, or "".
	Through string
	// Err is why none of the flags can be relied on. It reads on from the name of the file that starts the program.
	Err   error
	flags map[string]string
}

// Resolve reads the command that starts a program.
func Resolve(program string, c Command) Settings {
	s := Settings{Command: c, flags: map[string]string{}}
	s.Command.Env = map[string]string{}
	maps.Copy(s.Command.Env, c.Env)
	if s.Err = s.unwrap(program); s.Err != nil {
		s.Command.Words = nil
	}
	s.readFlags(program)
	if program == Etcd {
		s.readVariables()
	}
	return s
}

// Failed returns the settings of a program whose command cannot be read.
func Failed(err error) Settings { return Settings{Err: err} }

// Flags returns the long flags without their dashes. One with no value is "true". etcd's variables count as flags.
func (s Settings) Flags() map[string]string {
	flags := map[string]string{}
	for name, value := range s.flags {
		flags[name] = readable(value)
	}
	return flags
}

// Unresolved returns nil if the given flags are known to be as Flags has them.
func (s Settings) Unresolved(names ...string) error {
	if s.Err != nil {
		return s.Err
	}
	for _, name := range names {
		if source := unknownIn(s.flags[name]); source != "" {
			return fmt.Errorf("takes --%s from %s, which is known only when it runs; write the value out", name, source)
		}
	}
	return nil
}

var versionSuffix = regexp.MustCompile(`-v?\d[\d.]*$`)

func isProgram(word, program string) bool {
	return program != "" && versionSuffix.ReplaceAllString(path.Base(word), "") == program
}

// wrappers start the rest of their command line as it is.
var wrappers = []string{"chrt", "dumb-init", "env", "exec", "go-runner", "ionice", "kubenswrapper", "nice", "numactl", "taskset", "tini"}

// unwrap leaves the program's own words in the command.
func (s *Settings) unwrap(program string) error {
	const deepest = 4
	for range deepest {
		words := s.Command.Words
		if len(words) == 0 || program == "" || strings.HasPrefix(words[0], "-") || isProgram(words[0], program) {
			return nil
		}
		if script, isScript := scriptAt(words); isScript {
			if err := s.Command.runScript(program, words[script], words[script+1:]); err != nil {
				return err
			}
			continue
		}
		next := slices.IndexFunc(words, func(word string) bool { return isProgram(word, program) || isShell(word) })
		if next <= 0 || !slices.Contains(wrappers, path.Base(words[0])) {
			s.Through, s.Command.Words = readable(words[0]), words[max(next, 0):]
			return nil
		}
		if err := s.Command.applyWrapper(words[:next]); err != nil {
			return err
		}
		s.Command.Words = words[next:]
	}
	return fmt.Errorf("starts %s through more than %d shells and wrappers", program, deepest)
}

// applyWrapper takes the variables that env sets.
func (c *Command) applyWrapper(words []string) error {
	isEnv := false
	for _, word := range words {
		name, value, assigns := strings.Cut(word, "=")
		switch {
		case slices.Contains(wrappers, path.Base(word)):
			isEnv = path.Base(word) == "env"
		case isEnv && strings.HasPrefix(word, "-"):
			return fmt.Errorf("starts its program through env %s, which etcd-restore does not follow; start the program directly", readable(word))
		case isEnv && assigns:
			c.Env[name] = value
		}
	}
	return nil
}

// listFlags add to their list each time they are given. For any other flag the last value wins.
var listFlags = []string{"etcd-servers", "etcd-servers-overrides", "service-account-key-file"}

func (s *Settings) readFlags(program string) {
	words := s.Command.Words
	for i := 0; i < len(words); i++ {
		name, value, joined, isFlag := cutFlag(words[i], program)
		if source := unknownIn(name); source != "" && s.Err == nil {
			s.Err = fmt.Errorf("takes flags from %s, which is known only when it runs; write them out", source)
		}
		if !isFlag {
			continue
		}
		if !joined {
			value = "true"
			if i+1 < len(words) && !strings.HasPrefix(words[i+1], "-") {
				i++
				value = words[i]
			}
		}
		if earlier := s.flags[name]; earlier != "" && slices.Contains(listFlags, name) {
			value = earlier + "," + value
		}
		s.flags[name] = value
	}
}

// cutFlag returns the whole word as the name if that is no flag.
func cutFlag(word, program string) (name, value string, joined, isFlag bool) {
	flag, isFlag := strings.CutPrefix(word, "--")
	if !isFlag && program == Etcd {
		flag, isFlag = strings.CutPrefix(word, "-") // To etcd, one dash is as good as two.
	}
	if !isFlag {
		return word, "", false, false
	}
	name, value, joined = strings.Cut(flag, "=")
	if program != Etcd && unknownIn(name) == "" {
		name = strings.ReplaceAll(name, "_", "-") // Kubernetes' programs take either.
	}
	return name, value, joined, true
}
