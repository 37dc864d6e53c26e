package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// StateDir is where a node keeps journals and the lock.
const StateDir = "/var/lib/etcd-restore"

const (
	journalDir = StateDir + "/runs"
	// A run has the first format unless its spec needs a later one, so that an earlier release can still finish it.
	firstFormat, lastFormat = 1, 3
)

// State says how far a run has got.
type State string

// The states of a run.
const (
	Unfinished State = "unfinished"
	Finished   State = "finished"
	Undoing    State = "undoing"
	Undone     State = "undone"
)

// Run is a journal: what one run set out to do and how far it got. Every node holds a complete copy.
type Run struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// Number orders runs without trusting the operators' clocks.
	Number   int       `json:"number"`
	Kind     string    `json:"kind"`
	Created  time.Time `json:"created"`
	Operator string    `json:"operator"`
	Nodes    []Node    `json:"nodes"`
	// Spec is what the plan is made from.
	Spec json.RawMessage `json:"spec"`

	// Turn counts changes of direction, and Sequence counts saves. The copy with the higher Turn, then Sequence, is newer.
	Turn     int               `json:"turn"`
	Sequence int               `json:"sequence"`
	State    State             `json:"state"`
	Steps    map[string]Record `json:"steps"`
	Failure  string            `json:"failure,omitempty"`
	// PauseBefore names a phase before which the run pauses. Paused is set once it has paused.
	PauseBefore string `json:"pauseBefore,omitempty"`
	Paused      bool   `json:"paused,omitempty"`
	// Cleaned is set before the data that the run kept is deleted.
	Cleaned bool `json:"cleaned,omitempty"`
}

// Node is one of a run's nodes, with the addresses that its peers know it by.
type Node struct {
	Name string   `json:"name"`
	URLs []string `json:"urls"`
}

// Record is a step that began. Without an end time, the step may be half done.
type Record struct {
	Began  time.Time `json:"began"`
	Ended  time.Time `json:"ended,omitzero"`
	Undone bool      `json:"undone,omitempty"`
}

// NewRun returns the journal of a run that follows the earlier ones.
func NewRun(kind string, earlier []Run, now time.Time, on []Node) Run {
	number := 1
	if len(earlier) > 0 {
		number = earlier[len(earlier)-1].Number + 1
	}
	now = now.UTC().Truncate(time.Second)
	return Run{
		Format: firstFormat, ID: fmt.Sprintf("%d-%s", number, now.Format("20060102T150405Z")), Number: number,
		Kind: kind, Created: now, Operator: operator(), Nodes: on, State: Unfinished, Steps: map[string]Record{},
	}
}

var runID = regexp.MustCompile(`^[0-9]+-[0-9]{8}T[0-9]{6}Z$`)

// IsRunID reports whether text has the form of a run's ID, and so is safe in the paths that cleanup deletes.
func IsRunID(text string) bool { return runID.MatchString(text) }

// Open reports whether the run still needs to be resumed or rolled back.
func (r Run) Open() bool { return r.State == Unfinished || r.State == Undoing }

// Records returns the records of a phase's steps.
func (r Run) Records(phase string) []Record {
	var records []Record
	for id, record := range r.Steps {
		if name, _, _ := strings.Cut(id, "/"); name == phase {
			records = append(records, record)
		}
	}
	return records
}

// Began reports whether any step of a phase may have had an effect.
func (r Run) Began(phase string) bool { return len(r.Records(phase)) > 0 }

// Done reports whether a step has finished, and has not been undone.
func (r Run) Done(id string) bool { return !r.Steps[id].Ended.IsZero() && !r.Steps[id].Undone }

// ReadRuns returns the journals on a node.
func ReadRuns(ctx context.Context, node *nodes.Node) ([]Run, error) {
	files, err := node.ReadFiles(ctx, 1, journalDir)
	if err != nil {
		return nil, err
	}
	var runs []Run
	for _, file := range files {
		if name := path.Base(file.Path); strings.HasPrefix(name, ".") || !strings.HasSuffix(name, ".json") {
			continue
		}
		run, err := ParseRun(file.Data)
		if err != nil {
			return nil, fmt.Errorf("journal %s: %w", file.Path, err)
		}
		runs = append(runs, run)
	}
	return runs, nil
}

// ParseRun reads one journal.
func ParseRun(text []byte) (Run, error) {
	var run Run
	err := json.Unmarshal(text, &run)
	switch {
	case run.Format > lastFormat:
		return Run{}, fmt.Errorf("the file has format %d, from a newer etcd-restore; use that version", run.Format)
	case err != nil || run.Format < firstFormat || !IsRunID(run.ID) || run.Steps == nil:
		return Run{}, fmt.Errorf("the file is damaged; the other masters hold copies, so move this one away")
	}
	return run, nil
}

// Merge keeps the newest copy of each run, oldest run first.
func Merge(copies []Run) []Run {
	copies = slices.Clone(copies)
	slices.SortFunc(copies, func(a, b Run) int {
		return cmp.Or(a.Number-b.Number, strings.Compare(a.ID, b.ID), b.Turn-a.Turn, b.Sequence-a.Sequence)
	})
	return slices.CompactFunc(copies, func(a, b Run) bool { return a.ID == b.ID })
}

func writeRun(ctx context.Context, node *nodes.Node, id string, text []byte) error {
	_, err := node.Run(ctx, nodes.Command{
		Script: scripts.Call("write_journal"),
		Args:   []string{node.Path(journalDir), id, strconv.Itoa(len(text))},
		Stdin:  bytes.NewReader(text),
	})
	if err != nil {
		return fmt.Errorf("write the journal: %w", err)
	}
	return nil
}
