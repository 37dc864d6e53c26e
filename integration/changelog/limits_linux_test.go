package changelog

import (
	"bytes"
	"encoding/binary"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
)

// capped is the same operator, with 4 GB of address space.
func (o *operator) capped() *operator {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		o.t.Skip("the race detector needs far more address space")
	}
	return &operator{t: o.t, store: o.store, command: func(args ...string) *exec.Cmd {
		cmd := o.command(args...)
		cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -v 4000000 && exec "$@"`, "sh"}, cmd.Args...)
		return cmd
	}}
}

func TestATinyDatabaseNeedsLittleAddressSpace(t *testing.T) {
	s, o, _ := followed(t)
	revision, _ := step(s, o, 1)
	if o.capped().wantReplayed(revision, "drill", o.store, "--at", "latest").Drill.Keys == 0 {
		t.Error("the drill read no key")
	}
}

func TestASegmentThatUnpacksToAGibibyte(t *testing.T) {
	s, o, f := followed(t)
	good, _ := step(s, o, 1)
	f.stop()
	o = o.capped()
	encoder := must(zstd.NewWriter(nil))
	zeros := bytes.Repeat(encoder.EncodeAll(make([]byte, 4<<20), nil), 256)
	var head []byte
	for _, n := range []int64{good + 1, time.Now().UnixMicro(), 0, 1, 2 << 30} {
		head = binary.AppendUvarint(head, uint64(n))
	}
	for text, packed := range map[string][]byte{"cannot be decoded": zeros, "not enough memory": slices.Concat(encoder.EncodeAll(head, nil), zeros)} {
		segment := o.addSegment(1, time.Now(), packed)
		o.says(3, o.extraction("--at", "latest"), text)
		o.says(3, []string{"verify", o.store}, text)
		o.says(0, o.extraction("--revision", good))
		must(0, os.Remove(segment))
	}
}

func TestAnObjectThatIsNestedTooDeep(t *testing.T) {
	s, o, _ := followed(t)
	var revision int64
	for _, innermost := range []string{"1", "2"} {
		revision = s.put("/registry/configmaps/default/deep", `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "deep"}, "data": `+
			strings.Repeat(`{"a":`, 9000)+innermost+strings.Repeat("}", 9001))
	}
	o.await(1, revision)
	before, after := o.extract("--revision", revision-1), o.extract("--revision", revision)
	o = o.capped()
	for _, format := range []string{"json", "yaml"} {
		o.says(3, []string{"get", after, "cm", "deep", "-o", format}, "1000 levels")
	}
	o.says(0, []string{"diff", before, after, "--fields"}, "1000 levels")
	if events := o.json(0, "history", o.store, "cm", "deep").Events; len(events) != 2 || events[0].Event != "created" || events[1].Event != "changed" {
		t.Errorf("the events are %+v", events)
	}
}
