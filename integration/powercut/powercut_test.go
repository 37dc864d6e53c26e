//go:build lab && linux

package powercut

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var everyFilesystem = flag.Bool("every-filesystem", false, "also use XFS, btrfs and ext4 without a journal")

func TestPowerCuts(t *testing.T) {
	names := []string{"ext4"}
	if *everyFilesystem {
		names = slices.Sorted(maps.Keys(filesystems))
	}
	all, calls := stories(t), findCalls(t)
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, filesystems[name])
			records := tellAll(t, m, all)
			if !t.Failed() {
				takeOutEach(t, m, calls, records)
			}
		})
	}
}

// tellAll runs each operation once without a fault, and once for each sync that it can die before. Both judges must pass them all.
func tellAll(t *testing.T, m *machine, all []story) []record {
	check(t, os.MkdirAll(m.node.Path("/var/lib"), 0o755))
	check(t, os.Mkdir(m.node.Path("/etc"), 0o755))
	blank := m.shutDown(t)
	var whole, repeated []record
	for _, s := range all {
		m.boot(t, blank)
		for _, op := range s.operations {
			m.write(t, "before "+op.name, op.given)
			tr := trial{story: s, operation: op, start: m.shutDown(t)}
			done := m.try(t, tr, "")
			next := m.shutDown(t)
			if done.first().listing().compare(done.last().listing()) == nil {
				t.Errorf("%v changes nothing", tr)
			}
			whole = append(whole, done)
			for tr.killAt = 1; tr.killAt <= done.syncs; tr.killAt++ {
				again := m.try(t, tr, "")
				if err := again.last().files().compare(done.last().files()); err != nil {
					t.Errorf("%v: %v", tr, err)
				}
				repeated = append(repeated, again)
			}
			m.boot(t, next)
		}
	}
	records, inside := slices.Concat(whole, repeated), 0
	for _, r := range records {
		if err := judge(r.trace, r.markers(), ""); err != nil {
			t.Errorf("%v: by the model, %v", r.trial, err)
		}
		if err := m.survive(t, r); err != nil {
			t.Errorf("%v: %v", r.trial, err)
		}
		inside += len(r.images)
	}
	t.Logf("%d operations, %d of their attempts killed and repeated; %d power cuts at the end and %d inside", len(whole), len(repeated), len(records), inside)
	return records
}

// takeOutEach requires every sync call to be missed. The model decides, since anything on this machine may flush the real disk.
func takeOutEach(t *testing.T, m *machine, calls []string, records []record) {
	lost := 0
	for _, call := range calls {
		var broken []record
		for _, r := range records {
			if r.makes(call) && judge(r.trace, r.markers(), call) != nil {
				broken = append(broken, r)
			}
		}
		if len(broken) == 0 {
			t.Errorf("%s: nothing fails without this sync; remove it, or add a story that needs it", call)
			continue
		}
		if r, err := m.findLoss(t, call, broken); err != nil {
			lost++
			t.Logf("%s, real loss: %v: %v", call, r.trial, err)
		} else {
			t.Logf("%s, model only: %v: %v", call, broken[0].trial, judge(broken[0].trace, broken[0].markers(), call))
		}
	}
	t.Logf("%d sync calls taken out: %d shown by real loss, %d by the model only", len(calls), lost, len(calls)-lost)
}

func (r record) makes(call string) bool {
	return slices.ContainsFunc(r.trace, func(now moment) bool { return now.call == call })
}

// findLoss runs a few of the trials that the model says need a call, without that call, and returns the first real loss.
func (m *machine) findLoss(t *testing.T, call string, broken []record) (record, error) {
	const enough = 3
	for _, r := range broken[:min(enough, len(broken))] {
		if err := m.survive(t, m.try(t, r.trial, call)); err != nil {
			return r, err
		}
	}
	return record{}, nil
}

// findCalls returns the label of each sync call in the product's scripts.
func findCalls(t *testing.T) []string {
	var scripts []string
	for _, folder := range []string{"internal", "pkg"} {
		check(t, filepath.WalkDir(repository+folder, func(name string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(name, ".sh") {
				scripts = append(scripts, name)
			}
			return err
		}))
	}
	labelled, err := exec.Command("awk", append([]string{"-f", "testdata/label.awk"}, scripts...)...).Output()
	check(t, err)
	var calls []string
	for _, match := range regexp.MustCompile(`SYNC_CALL=(\S+)`).FindAllStringSubmatch(string(labelled), -1) {
		if slices.Contains(calls, match[1]) {
			t.Fatalf("two functions have the call %s, so one could hide that the other is not needed", match[1])
		}
		calls = append(calls, match[1])
	}
	if len(calls) == 0 {
		t.Fatal("the scripts have no sync call")
	}
	return calls
}
