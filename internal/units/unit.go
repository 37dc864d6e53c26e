// Package units reads a node's systemd units as data, and stops and starts them. To park a unit is to give it a
// drop-in that keeps it from starting.
package units

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/launch"
)

// Unit is a service as its files define it. Our own drop-ins are no part of that.
type Unit struct {
	Name string
	// Files are the unit's own file, its drop-ins and its environment files, and etcd's configuration file.
	Files []string
	// Parked is true if the unit cannot start. Joins is true if it is set to start etcd as a new member.
	Parked, Joins bool
	// User and Group are as the unit has them, or "".
	User, Group string
	// Isolation names a setting that gives the process other paths than the host has, or is "".
	Isolation string
	launch.Settings
	// State and Process are zero unless systemd was asked.
	State   State
	Process Process

	program string
	// prefix has the characters before the command that change its privileges.
	prefix string
	// dir is the working directory, and env the variables that systemd itself sets.
	dir string
	env map[string]string
}

// Exists is false for a unit that has no file.
func (u Unit) Exists() bool { return len(u.Files) > 0 }

// Starts reports whether the unit runs the program that it was read for, as far as its files show.
func (u Unit) Starts() bool { return len(u.Command.Words) > 0 && u.Through == "" }

// HostPath turns a path in one of the program's settings into an absolute one.
func (u Unit) HostPath(name string) string {
	switch {
	case name == "":
		return ""
	case path.IsAbs(name):
		return path.Clean(name)
	case path.IsAbs(u.dir):
		return path.Join(u.dir, name)
	}
	return ""
}

// SameSettings reports whether two readings of a unit would start its program alike.
func (u Unit) SameSettings(other Unit) bool {
	return maps.Equal(u.Flags(), other.Flags()) && slices.Equal(u.Command.Words, other.Command.Words) && u.dir == other.dir && u.User == other.User
}

// Load reads a unit that may start a program. It fails only if files cannot be read.
func (r *Reader) Load(ctx context.Context, name, program string) (Unit, error) {
	if err := r.Read(ctx, Paths(name)...); err != nil {
		return Unit{}, err
	}
	u := Unit{Name: name, program: program, Parked: r.files[parkingFile(name)] != nil, Joins: r.files[joiningFile(name)] != nil}
	u.Files = slices.DeleteFunc(r.partsOf(name), func(file string) bool { return file == parkingFile(name) || file == joiningFile(name) })
	d := definition{values: map[string][]string{}, specifiers: specifiersOf(name)}
	for _, file := range u.Files {
		d.add(parseService(r.files[file]))
	}
	if d.mentions("%H", "%l") && r.Hostname != nil {
		// Without a shell the name stays unknown, and a backup does not need it.
		if hostname, err := r.Hostname(ctx); err == nil {
			short, _, _ := strings.Cut(hostname, ".")
			d.specifiers["%H"], d.specifiers["%l"] = hostname, short
		}
	}
	u.User, u.Group, u.Isolation = d.last("User"), d.last("Group"), d.isolation()
	u.dir = cmp.Or(strings.TrimPrefix(d.last("WorkingDirectory"), "-"), "/")
	if err := r.resolve(ctx, &u, d); err != nil {
		return Unit{}, err
	}
	return u, r.addConfig(ctx, &u)
}

func (r *Reader) resolve(ctx context.Context, u *Unit, d definition) error {
	var files, paths []string
	for _, file := range d.values["EnvironmentFile"] {
		files = append(files, d.expand(file))
		paths = append(paths, path.Clean(strings.TrimPrefix(d.expand(file), "-")))
	}
	if err := r.Read(ctx, paths...); err != nil {
		return err
	}
	u.env = d.variables()
	var problem error
	for i, file := range paths {
		switch {
		case strings.ContainsAny(file, "*?["):
			problem = fmt.Errorf("takes its variables from the pattern %s, which etcd-restore does not follow; name each file", file)
		case r.files[file] != nil:
			u.Files = append(u.Files, file)
			if continuedComment.Match(r.files[file]) {
				problem = fmt.Errorf("takes its variables from %s, where a comment ends in a backslash, so systemd before version 254 skips the next line too; delete that backslash", file)
			}
			maps.Copy(u.env, ParseEnvironment(r.files[file]))
		case !strings.HasPrefix(files[i], "-"):
			problem = fmt.Errorf("takes its variables from %s, which is missing; the extract command writes out a backup's copy", file)
		}
	}
	for _, word := range d.words("UnsetEnvironment") {
		if name, value, hasValue := strings.Cut(word, "="); !hasValue || u.env[name] == value {
			delete(u.env, name)
		}
	}
	words, err := u.commandOf(d)
	u.Settings = launch.Resolve(u.program, launch.Command{Words: words, Env: u.env, EnvIsComplete: true})
	u.Err = cmp.Or(problem, err, u.Err)
	return nil
}

func (r *Reader) addConfig(ctx context.Context, u *Unit) error {
	name := u.Flags()[launch.ConfigFlag]
	if u.program != launch.Etcd || name == "" || !u.Starts() {
		return nil
	}
	if u.Err = u.Unresolved(launch.ConfigFlag); u.Err != nil {
		return nil //nolint:nilerr // The unit has the reason.
	}
	file := u.HostPath(name)
	if err := r.Read(ctx, file); err != nil {
		return err
	}
	if r.files[file] == nil {
		u.Err = fmt.Errorf("takes its settings from %s, which is missing; the extract command writes out a backup's copy", name)
		return nil
	}
	u.Files = append(u.Files, file)
	u.Settings = u.WithConfig(r.files[file])
	return nil
}

var bracedVariable = regexp.MustCompile(`\$\$|\$\{\w*\}`)

// commandOf returns the words of ExecStart, with the variables put in.
func (u *Unit) commandOf(d definition) (words []string, err error) {
	commands := d.values["ExecStart"]
	if len(commands) != 1 {
		return nil, fmt.Errorf("has %d ExecStart commands, and must have one", len(commands))
	}
	written, err := splitWords(commands[0], unescapeLikeC)
	if err != nil || len(written) == 0 {
		return nil, errors.New("has an ExecStart whose quotes are not closed")
	}
	program := strings.TrimLeft(written[0], "@-:+!")
	prefix := strings.TrimSuffix(written[0], program)
	u.prefix = strings.NewReplacer("@", "", ":", "").Replace(prefix)
	words, written = []string{d.expand(program)}, written[1:]
	if strings.Contains(prefix, "@") && len(written) > 0 {
		written = written[1:] // This is only the name that the process gets.
	}
	for _, word := range written {
		word = d.expand(word)
		name, isVariable := strings.CutPrefix(word, "$")
		switch {
		case strings.Contains(prefix, ":"):
			words = append(words, word)
		case isVariable && !strings.HasPrefix(name, "{") && !strings.HasPrefix(name, "$"):
			split, _ := splitWords(u.env[name], unescapePlainly) // Here systemd accepts an open quote.
			words = append(words, split...)
		default:
			words = append(words, bracedVariable.ReplaceAllStringFunc(word, func(reference string) string {
				if reference == "$$" {
					return "$"
				}
				return u.env[reference[2:len(reference)-1]]
			}))
		}
	}
	return words, nil
}
