package units

import (
	"context"
	_ "embed"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

//go:embed units.sh
var scripts script.File

// State is what systemd says of a unit now. The first four fields have systemd's own values.
type State struct {
	ID, Load, Active, Sub string
	// Invocation differs for each start.
	Invocation string
	MainPID    int
	// Disabled is true if the unit could be enabled, and is not.
	Disabled bool
	// HasJob is true if systemd is about to start or stop it.
	HasJob bool
	// HeedsParking is true if systemd has loaded the drop-in that parks the unit.
	HeedsParking bool
	// Triggers are the sockets and timers that start it.
	Triggers []string
}

// Runs reports whether the unit has a process. One of Type=notify is still activating while it waits for its peers.
func (s State) Runs() bool { return s.MainPID != 0 }

// IsStopped reports whether the unit has no process, and systemd is not about to start one.
func (s State) IsStopped() bool { return !s.Runs() && (s.Active == "inactive" || s.Active == "failed") }

// validName admits no name that a program could take for an option or a pattern.
var validName = regexp.MustCompile(`^\w[\w:.\\-]*(@[\w:.\\-]+)?\.service$`)

// IsName reports whether text names a service.
func IsName(text string) bool { return validName.MatchString(text) }

// Find lists the services whose files mention one of the control plane's programs, with their states.
// The error is systemd's. The names are then still valid.
func Find(ctx context.Context, node *nodes.Node) (names []string, states map[string]State, err error) {
	var args []string
	for _, folder := range folders {
		args = append(args, node.Path(folder))
	}
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("find_units"), Args: args, ReadOnly: true})
	if err != nil {
		return nil, nil, fmt.Errorf("look for systemd units: %w", err)
	}
	states, err = parseStates(string(out))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(states)), func(name string) bool { return !IsName(name) }), states, err
}

// States asks systemd about units.
func States(ctx context.Context, node *nodes.Node, names ...string) (map[string]State, error) {
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("print_states"), Args: names, ReadOnly: true})
	if err != nil {
		return nil, fmt.Errorf("systemctl show: %w", err)
	}
	states, err := parseStates(string(out))
	// An answer that lacks a unit must never be mistaken for a stopped one.
	if i := slices.IndexFunc(names, func(name string) bool { return states[name].Active == "" }); i >= 0 && err == nil {
		err = fmt.Errorf("systemctl show does not give the state of %s", names[i])
	}
	return states, err
}

func parseStates(out string) (states map[string]State, err error) {
	states = map[string]State{}
	var name string
	for line := range strings.Lines(out) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if key == "unit" {
			name = value
		}
		s := states[name]
		switch key {
		case "failed":
			err = fmt.Errorf("systemctl show: %.200s", value)
		case "Id":
			s.ID = value
		case "LoadState":
			s.Load = value
		case "UnitFileState":
			s.Disabled = value == "disabled"
		case "ActiveState":
			s.Active = value
		case "SubState":
			s.Sub = value
		case "InvocationID":
			s.Invocation = value
		case "MainPID":
			s.MainPID, _ = strconv.Atoi(value) // The active state also shows a unit that runs.
		case "Job":
			s.HasJob = value != "" && value != "0"
		case "DropInPaths":
			s.HeedsParking = strings.Contains(value, parkingFile(name))
		case "TriggeredBy":
			s.Triggers = strings.Fields(value)
		}
		states[name] = s
	}
	return states, err
}

// Process is what the host shows of a unit's program.
type Process struct {
	// Version is that of the installed program, or "".
	Version string
	// IsScript is true if the program's file is a script.
	IsScript bool
	// Owner is the UID:GID of a unit that names a user.
	Owner string
	// Bound are the running units that systemd stops whenever this one stops.
	Bound []string
	// OtherDataDir is where a running etcd has its database open, if that is not where its configuration file says.
	OtherDataDir string
	// Flags are those of the running process. They are nil if there is none, or if it has read a configuration file.
	Flags map[string]string
}

var versionText = regexp.MustCompile(`\d+\.\d+\.\d+`)

// Examine looks at a unit's program, its user and its running process.
func (u Unit) Examine(ctx context.Context, node *nodes.Node, withVersion bool) (Process, error) {
	var program string
	if u.Starts() {
		program = u.Command.Words[0]
	}
	if strings.HasPrefix(program, "/") {
		program = node.Path(program)
	}
	var database string
	if flags := u.Flags(); flags[launch.ConfigFlag] != "" && flags["data-dir"] != "" {
		database = node.Path(path.Join(u.HostPath(flags["data-dir"]), "member/snap/db"))
	}
	args := []string{u.Name, program, u.User, u.Group, node.Path(fmt.Sprint("/proc/", u.State.MainPID)), strconv.FormatBool(withVersion), database}
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("describe_unit"), Args: args, ReadOnly: true})
	if err != nil {
		return Process{}, fmt.Errorf("examine %s: %w", u.Name, err)
	}
	values := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[key] = strings.TrimSpace(values[key] + " " + value)
	}
	return Process{
		Version: versionText.FindString(values["version"]), IsScript: values["script"] != "", Owner: values["owner"], Bound: strings.Fields(values["bound"]),
		OtherDataDir: values["elsewhere"], Flags: u.runningFlags(nulSeparated(values["cmdline"]), nulSeparated(values["environ"])),
	}, nil
}

func nulSeparated(encoded string) []string {
	text, _ := base64.StdEncoding.DecodeString(encoded) // The process may have ended in the meantime.
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == 0 })
}

func (u Unit) runningFlags(words, environment []string) map[string]string {
	command := launch.Command{Words: words, Env: map[string]string{}, EnvIsComplete: true}
	for _, variable := range environment {
		name, value, _ := strings.Cut(variable, "=")
		command.Env[name] = value
	}
	running := launch.Resolve(u.program, command)
	if len(words) == 0 || running.Err != nil || running.Through != "" || running.Flags()[launch.ConfigFlag] != "" {
		return nil
	}
	return running.Flags()
}

// LogTail returns the last lines of a unit's log, or "" if it has none.
func LogTail(ctx context.Context, node *nodes.Node, name string, lines int) (string, error) {
	out, err := node.Run(ctx, nodes.Command{Script: scripts.Call("print_unit_log"), Args: []string{name, strconv.Itoa(lines)}, ReadOnly: true})
	return strings.TrimSpace(string(out)), err
}
