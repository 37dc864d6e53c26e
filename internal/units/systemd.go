package units

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Our drop-ins come last by their names, so that no other can reset what they set.
func parkingFile(unit string) string {
	return path.Join(AdminFolder, unit+".d", "zzz-etcd-restore-parked.conf")
}
func joiningFile(unit string) string {
	return path.Join(AdminFolder, unit+".d", "zzz-etcd-restore-joining.conf")
}

// ParkingFile is the drop-in that keeps a unit from starting. Deleting it ends that.
func (u Unit) ParkingFile() string { return parkingFile(u.Name) }

// JoiningFile is the drop-in that starts a unit's etcd as a new member.
func (u Unit) JoiningFile() string { return joiningFile(u.Name) }

// parking is that drop-in's text. Masking would not do, since it has no effect on a unit whose file is in /etc.
// The condition names the drop-in itself, so one file on the root filesystem is the whole state.
// The rest makes the stop immediate, and keeps it from counting as a failure.
const parking = `# etcd-restore has parked this unit, so it does not start. "etcd-restore status" says how to go on.
[Unit]
ConditionPathExists=!%s

[Service]
KillMode=control-group
KillSignal=SIGKILL
SuccessExitStatus=SIGKILL
`

// Systemd changes one node's units. Every method can be repeated, also after it was cut off half-way.
type Systemd struct{ Node *nodes.Node }

func (s Systemd) call(ctx context.Context, function string, args ...string) error {
	_, err := s.Node.Run(ctx, nodes.Command{Script: scripts.Call(function), Args: args})
	return err
}

// Park keeps units from starting, also by Restart= and across a reboot. They may still be running.
func (s Systemd) Park(ctx context.Context, names ...string) error {
	var args []string
	for _, name := range names {
		args = append(args, s.Node.Path(parkingFile(name)), fmt.Sprintf(parking, strings.ReplaceAll(parkingFile(name), "%", "%%")))
	}
	if err := s.call(ctx, "park_units", args...); err != nil {
		return fmt.Errorf("park %s: %w", strings.Join(names, ", "), err)
	}
	return nil
}

// Stop ends parked units, and none that requires them (invariant 1).
func (s Systemd) Stop(ctx context.Context, names ...string) error {
	if err := s.call(ctx, "stop_units", names...); err != nil {
		return fmt.Errorf("stop %s: %w", strings.Join(names, ", "), err)
	}
	return nil
}

// Release ends the parking of units, and starts those named in start. It does not wait, since a unit of Type=notify
// has started only once its etcd has a quorum.
func (s Systemd) Release(ctx context.Context, names, start []string) error {
	args := []string{strings.Join(start, " ")}
	for _, name := range names {
		args = append(args, s.Node.Path(parkingFile(name)))
	}
	if err := s.call(ctx, "release_units", args...); err != nil {
		return fmt.Errorf("start %s: %w", strings.Join(names, ", "), err)
	}
	return nil
}

// StartAgain starts a unit that has exited.
func (s Systemd) StartAgain(ctx context.Context, name string) error {
	return s.call(ctx, "start_unit_again", name)
}

// Joining returns a drop-in that starts the unit's etcd as a new member. The administrator's own files stay as they are.
func (u Unit) Joining(join launch.Join) (string, error) {
	words, err := join.Words(u.Settings)
	if err != nil {
		return "", fmt.Errorf("%s %w", u.Name, err)
	}
	var unset, assigned []string
	for _, flag := range launch.JoinFlags {
		unset = append(unset, launch.VariableOf(flag))
	}
	// The command replaces any shell script, so it must set what that has set for etcd.
	for _, name := range slices.Sorted(maps.Keys(u.Command.Env)) {
		if value := u.Command.Env[name]; strings.HasPrefix(name, "ETCD_") && value != u.env[name] && !slices.Contains(unset, name) {
			assigned = append(assigned, name+"="+value)
		}
	}
	if len(assigned) > 0 {
		if err := u.Unresolved(slices.Collect(maps.Keys(u.Flags()))...); err != nil {
			return "", fmt.Errorf("%s %w", u.Name, err)
		}
		words = slices.Concat([]string{"/usr/bin/env"}, assigned, words)
	}
	words[0] = u.prefix + words[0]
	for i, word := range words {
		words[i] = quoteWord(word)
	}
	const text = "# etcd-restore is replacing this member, and deletes this file when it has joined.\n[Service]\nUnsetEnvironment=%s\nExecStart=\nExecStart=%s\n"
	return fmt.Sprintf(text, strings.Join(unset, " "), strings.Join(words, " ")), nil
}

// SetJoining installs what Joining returned. It takes effect when the unit is released.
func (s Systemd) SetJoining(ctx context.Context, name, dropIn string) error {
	args := []string{s.Node.Path(joiningFile(name)), strconv.Itoa(len(dropIn))}
	if _, err := s.Node.Run(ctx, nodes.Command{Script: scripts.Call("set_joining"), Args: args, Stdin: strings.NewReader(dropIn)}); err != nil {
		return fmt.Errorf("set %s to join: %w", name, err)
	}
	return nil
}

// EndJoining removes that drop-in. An etcd that has data ignores those flags, so it is not restarted.
func (s Systemd) EndJoining(ctx context.Context, name string) error {
	return s.call(ctx, "release_units", "", s.Node.Path(joiningFile(name)))
}

// ProveUnlocked fails if any process holds the lock that etcd takes on its database.
func ProveUnlocked(ctx context.Context, node *nodes.Node, dataDir string) error {
	_, err := node.Run(ctx, nodes.Command{Script: scripts.Call("require_unlocked"), Args: []string{node.Path(path.Join(dataDir, "member/snap/db"))}, ReadOnly: true})
	return err
}
