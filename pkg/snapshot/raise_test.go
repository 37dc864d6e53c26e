package snapshot

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	etcdutl "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.uber.org/zap"
)

func TestWriteRaisedKeepsTheDataAndDropsAlarms(t *testing.T) {
	ctx := t.Context()
	old := startEtcd(t, t.TempDir(), "old", freeURL(t))
	for i := range 600 {
		must(old.Put(ctx, strconv.Itoa(i%300), strings.Repeat("v", 18000)))
	}
	must(etcdserverpb.NewMaintenanceClient(old.ActiveConnection()).Alarm(ctx, &etcdserverpb.AlarmRequest{
		Action: etcdserverpb.AlarmRequest_ACTIVATE, MemberID: 1, Alarm: etcdserverpb.AlarmType_NOSPACE,
	}))
	want, _ := servedKeys(old)
	data := saved(t, old)
	// The first round has old revisions to drop. The second copies what the first wrote.
	for round, compacts := range []bool{true, false} {
		input, path, revision := writeFile(t, data), filepath.Join(t.TempDir(), "raised.db"), int64(1000+round)
		f := must(Open(ctx, input, Options{Disposable: true}))
		if f.isWorthCompacting() != compacts || compacts && len(f.Info().Alarms) == 0 {
			t.Fatalf("round %d starts from the wrong kind of database: %+v", round, f.Info())
		}
		check(t, f.WriteRaised(ctx, path, revision))
		if !bytes.Equal(must(os.ReadFile(input)), data) {
			t.Errorf("round %d changed its input", round)
		}
		data = must(os.ReadFile(path))
		raised := openBytes(t, data)
		info := raised.Info()
		if info.Revision != revision || len(info.Alarms) > 0 || !reflect.DeepEqual(info.Members, f.Info().Members) || !maps.Equal(liveKeys(t, raised), want) {
			t.Errorf("round %d wrote %+v", round, info)
		}
		if status, err := etcdutl.NewV3(zap.NewNop()).Status(path); err != nil || status.Revision != revision {
			t.Errorf("round %d: etcdutl says %+v, %v", round, status, err)
		}
		if mode := must(os.Stat(path)).Mode(); mode != 0o600 {
			t.Errorf("round %d: the mode is %v", round, mode)
		}
		check(t, f.Close())
	}
}

func TestWriteRaisedOverwritesNothingAndLeavesNothing(t *testing.T) {
	f, dir := openBytes(t, sealed(database(t))), t.TempDir()
	theirs := writeFile(t, []byte("theirs"))
	if err := f.WriteRaised(t.Context(), theirs, 1000); !errors.Is(err, fs.ErrExist) || string(must(os.ReadFile(theirs))) != "theirs" {
		t.Errorf("an existing file gave %v", err)
	}
	if err := f.WriteRaised(t.Context(), dir+"/same", f.Info().Revision); err == nil || !strings.Contains(err.Error(), "not above") {
		t.Errorf("the snapshot's own revision gave %v", err)
	}
	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	if err := f.WriteRaised(interrupted, dir+"/interrupted", 1000); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupt gave %v", err)
	}
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}
