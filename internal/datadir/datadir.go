// Package datadir changes etcd's data on one master: it stages new data, swaps it in, sets old data aside, and undoes each of those.
// It never stops or starts anything, and deletes only what a run has staged, or what cleanup names (invariant 3).
package datadir

import (
	"bytes"
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

//go:embed datadir.sh
var scripts script.File

// ErrStagedGone means that a master no longer has the data that the run staged.
var ErrStagedGone = errors.New("the staged data is gone")

// Dir is one master's data directory, in one run. Every method can be repeated, also after it was cut off half-way.
type Dir struct {
	// Node must be under the lock for any change.
	Node *nodes.Node
	Host runs.Host
	Run  string
	// Timeout allows for syncing a whole database, during which a command is silent.
	Timeout time.Duration
}

// Command calls a function of a script with the run's folders as its first four arguments: the data directory,
// the WAL directory or "", the run's ID, and the run's own folder.
func (d Dir) Command(file script.File, function string, args ...string) nodes.Command {
	spec := d.Host.Spec
	folders := []string{d.Node.Path(spec.DataDir), "", d.Run, d.Node.Path(spec.WorkIn(d.Run))}
	if spec.WALDir != "" {
		folders[1] = d.Node.Path(spec.WALDir)
	}
	return nodes.Command{Script: file.Call(function), Args: append(folders, args...), Patience: d.Timeout}
}

// Call runs a Command, and returns what it printed.
func (d Dir) Call(ctx context.Context, file script.File, function string, args ...string) (string, error) {
	out, err := d.Node.Run(ctx, d.Command(file, function, args...))
	return strings.TrimSpace(string(out)), err
}

func (d Dir) change(ctx context.Context, function string, args ...string) error {
	_, err := d.Call(ctx, scripts, function, args...)
	return err
}

// State says how far a run has got with a master's data.
type State struct {
	// Staged is true if the new data is complete, in place or not.
	Staged bool
	// Moved is true if the swap has begun.
	Moved bool
	// Complete is true if whatever is in place has both a database and a WAL.
	Complete bool
}

// State looks at the folders, and changes nothing.
func (d Dir) State(ctx context.Context) (State, error) {
	if !d.Host.Spec.HasEtcd() {
		return State{Staged: true, Complete: true}, nil
	}
	lastStaged := "new"
	if d.Host.Spec.Joins {
		lastStaged = "pods"
	}
	command := d.Command(scripts, "print_state", lastStaged)
	command.ReadOnly, command.Patience = true, 0
	var s State
	out, err := d.Node.Run(ctx, command)
	if err != nil {
		return s, fmt.Errorf("examine %s: %w", d.Host.Spec.DataDir, err)
	}
	if _, err := fmt.Sscan(string(out), &s.Staged, &s.Moved, &s.Complete); err != nil {
		return s, errors.New("the master's answer about its data directory is malformed")
	}
	return s, nil
}

// NewIncoming names a folder for one attempt at staging. Unstage removes every such folder.
func NewIncoming() string { return "incoming-" + strings.ToLower(rand.Text()[:8]) }

// Stage puts a verified member directory beside the live one, while the cluster still serves (invariant 2).
// payload may be nil if the data is staged already. moved receives as many bytes as have been sent.
func (d Dir) Stage(ctx context.Context, payload *Payload, moved io.Writer) error {
	incoming, owner := NewIncoming(), d.Host.Disk.Owner
	if out, err := d.Call(ctx, scripts, "begin_staging", incoming, owner); err != nil || out == "staged" {
		return err
	}
	if payload == nil {
		return ErrStagedGone
	}
	own := payload.members[d.Host.Name]
	if err := d.send(ctx, incoming, "snap", payload.database[d.Host.Disk.Decompressor], moved); err != nil {
		return err
	}
	if err := d.send(ctx, incoming, "snap", own.snap, io.Discard); err != nil {
		return err
	}
	if err := d.send(ctx, incoming, "wal", own.wal, io.Discard); err != nil {
		return err
	}
	return d.change(ctx, "finish_staging", incoming, owner)
}

func (d Dir) send(ctx context.Context, incoming, part string, u upload, moved io.Writer) error {
	file, err := os.Open(u.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	command := d.Command(scripts, "receive_file", incoming, part, u.name, u.decompressor, u.sha256, strconv.FormatInt(u.size, 10), strconv.FormatInt(u.length, 10))
	command.Stdin = io.TeeReader(file, scaled{moved, float64(u.size) / float64(max(info.Size(), 1))})
	if _, err := d.Node.Run(ctx, command); err != nil {
		return fmt.Errorf("upload to %s: %w", d.Host.Spec.DataDir, err)
	}
	return nil
}

// scaled reports progress in uncompressed bytes while compressed bytes are sent.
type scaled struct {
	moved io.Writer
	ratio float64
}

func (s scaled) Write(p []byte) (int, error) {
	for left := int(float64(len(p)) * s.ratio); left > 0; left -= len(zeros) {
		_, _ = s.moved.Write(zeros[:min(left, len(zeros))])
	}
	return len(p), nil
}

// Unstage removes the staged data. It fails if that is in place.
func (d Dir) Unstage(ctx context.Context) error { return d.change(ctx, "unstage") }

// Swap renames the old data into the run's folder, and the staged data into its place. etcd must be proven stopped.
func (d Dir) Swap(ctx context.Context) error {
	if d.Host.Spec.Joins {
		return d.change(ctx, "swap_for_nothing")
	}
	return d.change(ctx, "swap_data")
}

// Unswap takes back any part of Swap. etcd must be proven stopped.
func (d Dir) Unswap(ctx context.Context) error { return d.change(ctx, "unswap_data") }

// SetAside renames the data into the run's folder, and leaves none. etcd must be proven stopped.
func (d Dir) SetAside(ctx context.Context) error {
	return d.change(ctx, "set_data_aside", d.Host.Disk.Owner)
}

// SyncReceived makes the database that a new member has received survive a power cut. etcd renames it into place without a sync.
func (d Dir) SyncReceived(ctx context.Context) error { return d.change(ctx, "sync_snapshot_folder") }

// ReturnKeptWALs ends SetAside, once the new member has made its WAL directory.
func (d Dir) ReturnKeptWALs(ctx context.Context) error { return d.change(ctx, "return_kept_wals") }

// Rewrite replaces one of the master's files, and keeps the original in the run's folder.
func (d Dir) Rewrite(ctx context.Context, path string, text []byte) error {
	command := d.Command(scripts, "rewrite_file", d.Node.Path(path), path, strconv.Itoa(len(text)))
	command.Stdin = bytes.NewReader(text)
	if _, err := d.Node.Run(ctx, command); err != nil {
		return fmt.Errorf("rewrite %s: %w", path, err)
	}
	return nil
}

// RequireNewData returns a script that exits unless the swap is complete. It runs in the very command that starts etcd (invariant 5).
func (d Dir) RequireNewData() string {
	archived := len(d.Host.Disk.Archives) > len(d.Host.Spec.Archives) && d.Host.WaitsToBeAdded
	command := d.Command(scripts, "require_new_data", strconv.FormatBool(archived))
	return fmt.Sprintf("(set -- %s\n%s) || exit", shell.Quote(command.Args...), command.Script)
}
