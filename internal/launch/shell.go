package launch

import (
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

func isShell(word string) bool {
	return slices.Contains([]string{"ash", "bash", "dash", "sh"}, path.Base(word))
}

var (
	scriptOption = regexp.MustCompile(`^-[a-zA-Z]*c[a-zA-Z]*$`)
	namesOption  = regexp.MustCompile(`^[-+][a-zA-Z]*o[a-zA-Z]*$`)
)

// scriptAt returns the index of the script in a command such as sh -c SCRIPT.
func scriptAt(words []string) (int, bool) {
	if len(words) == 0 || !isShell(words[0]) {
		return 0, false
	}
	hasScript := false
	for i := 1; i < len(words); i++ {
		if !strings.HasPrefix(words[i], "-") && !strings.HasPrefix(words[i], "+") {
			return i, hasScript
		}
		hasScript = hasScript || scriptOption.MatchString(words[i])
		if namesOption.MatchString(words[i]) {
			i++
		}
	}
	return 0, false
}

// script follows a shell script up to the command that starts the program.
type script struct {
	text, program string
	// command has the exported variables, and local the others.
	command    *Command
	local      map[string]string
	parameters []string
	exportsAll bool
	// start is the command that starts the program.
	start *syntax.CallExpr
}

// runScript turns the command into the one that a script starts the program with. parameters begin with $0.
func (c *Command) runScript(program, text string, parameters []string) error {
	s := &script{text: text, program: program, command: c, parameters: parameters}
	if err := s.follow(); err != nil {
		return fmt.Errorf("starts %s through a shell script that %w", program, err)
	}
	return nil
}

func (s *script) follow() error {
	file, err := syntax.NewParser().Parse(strings.NewReader(s.text), "")
	if err != nil {
		return fmt.Errorf("cannot be parsed: %w", err)
	}
	s.local = map[string]string{}
	for _, statement := range file.Stmts {
		if err := s.statement(statement); err != nil || s.start != nil {
			return err
		}
	}
	return fmt.Errorf("has no plain command that runs %s; start it outside any condition, loop or function", s.program)
}

func (s *script) statement(statement *syntax.Stmt) error {
	switch command := statement.Cmd.(type) {
	case *syntax.CallExpr:
		return s.call(command)
	case *syntax.DeclClause:
		return s.declare(command)
	case *syntax.BinaryCmd:
		if err := s.statement(command.X); err != nil || s.start != nil {
			return err
		}
		// The program runs only if all before an && has run.
		if command.Op == syntax.AndStmt {
			return s.statement(command.Y)
		}
		return s.mayRun(command.Y)
	}
	return s.mayRun(statement)
}

// unfollowed are the commands whose effect on the program's start cannot be read from the script.
var unfollowed = []string{".", "source", "eval", "cd", "pushd", "read", "shift", "unset"}

func errUnfollowed(command string) error {
	return fmt.Errorf("uses %q, which etcd-restore does not follow; write the settings out as flags or variables", command)
}

func (s *script) call(call *syntax.CallExpr) error {
	words, err := expand.Fields(s.expansion(), call.Args...)
	if err != nil {
		return fmt.Errorf("cannot be expanded: %w", err)
	}
	startsProgram := len(words) > 0 && (isProgram(words[0], s.program) ||
		slices.Contains(wrappers, path.Base(words[0])) && slices.ContainsFunc(words, func(word string) bool { return isProgram(word, s.program) }))
	switch {
	case len(words) == 0:
		return s.assign(call.Assigns, false)
	case startsProgram && !slices.Contains(words, "--version"):
		s.start, s.command.Words = call, words
		return s.assign(call.Assigns, true)
	case slices.Contains(unfollowed, words[0]), words[0] == "set" && slices.Contains(words, "--"):
		return errUnfollowed(words[0])
	case words[0] == "set":
		for _, word := range words[1:] {
			if word == "allexport" {
				s.exportsAll = !slices.Contains(words, "+o")
			} else if strings.Contains(word, "a") && strings.ContainsAny(word[:1], "+-") {
				s.exportsAll = word[0] == '-'
			}
		}
	}
	return nil
}

func (s *script) declare(clause *syntax.DeclClause) error {
	if clause.Variant.Value != "export" {
		return errUnfollowed(clause.Variant.Value)
	}
	return s.assign(clause.Args, true)
}

func (s *script) assign(assignments []*syntax.Assign, exports bool) error {
	for _, a := range assignments {
		if a.Name == nil || a.Array != nil || a.Index != nil {
			return errUnfollowed(s.source(a))
		}
		value, err := expand.Literal(s.expansion(), a.Value)
		if err != nil {
			return fmt.Errorf("cannot be expanded: %w", err)
		}
		if a.Append || a.Naked {
			value = s.Get(a.Name.Value).Str + value
		}
		s.set(a.Name.Value, value, exports)
	}
	return nil
}

func (s *script) set(name, value string, exports bool) {
	if _, isExported := s.command.Env[name]; isExported || exports || s.exportsAll {
		s.command.Env[name] = value
		delete(s.local, name)
	} else {
		s.local[name] = value
	}
}

// mayRun takes a part of the script that may or may not run. Whatever it assigns is then unknown.
func (s *script) mayRun(part syntax.Node) (err error) {
	forget := func(name string, exports bool) { s.set(name, Unknown("$"+name), exports) }
	syntax.Walk(part, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.WordIter:
			forget(node.Name.Value, false)
		case *syntax.DeclClause:
			for _, a := range node.Args {
				if a.Name == nil {
					err = errUnfollowed(s.source(a))
				} else {
					forget(a.Name.Value, true)
				}
			}
		case *syntax.CallExpr:
			for _, a := range node.Assigns {
				forget(a.Name.Value, false)
			}
			runs := func(word *syntax.Word) bool { return isProgram(word.Lit(), s.program) }
			if len(node.Args) > 0 && slices.Contains(unfollowed, node.Args[0].Lit()) {
				err = errUnfollowed(node.Args[0].Lit())
			} else if len(node.Args) > 0 && (runs(node.Args[0]) || slices.Contains(wrappers, node.Args[0].Lit()) && slices.ContainsFunc(node.Args, runs)) {
				err = fmt.Errorf("runs %s in a condition, a loop or a function; start it with one plain command", s.program)
			}
		}
		return err == nil
	})
	return err
}

func (s *script) source(node syntax.Node) string {
	return s.text[node.Pos().Offset():node.End().Offset()]
}

func (s *script) expansion() *expand.Config {
	return &expand.Config{
		Env: s,
		CmdSubst: func(out io.Writer, command *syntax.CmdSubst) error {
			_, err := io.WriteString(out, Unknown(s.source(command)))
			return err
		},
		ProcSubst: func(command *syntax.ProcSubst) (string, error) { return Unknown(s.source(command)), nil },
	}
}

// Get implements expand.Environ.
func (s *script) Get(name string) expand.Variable {
	text := func(value string) expand.Variable { return expand.Variable{Set: true, Kind: expand.String, Str: value} }
	if value, found := s.local[name]; found {
		return text(value)
	}
	if value, found := s.command.Env[name]; found {
		return text(value)
	}
	position, notNumber := strconv.Atoi(name)
	switch {
	case name == "@" || name == "*":
		return expand.Variable{Set: true, Kind: expand.Indexed, List: append([]string{}, s.parameters[min(1, len(s.parameters)):]...)}
	case notNumber == nil && position >= 0 && position < len(s.parameters):
		return text(s.parameters[position])
	// A shell sets these by itself.
	case slices.Contains([]string{"HOSTNAME", "HOME", "PWD", "RANDOM", "USER", "$"}, name):
	case notNumber == nil || name == "IFS" || s.command.EnvIsComplete:
		return expand.Variable{}
	}
	return text(Unknown("$" + name))
}

// Each implements expand.Environ. Only bash's lists of names use it.
func (s *script) Each(func(string, expand.Variable) bool) {}
