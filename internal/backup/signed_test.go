package backup

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/pki"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

func newSigner() *signature.Signer {
	return must(signature.ParseKey(must(pki.KeyPEM(must(pki.NewKey(nil))))))
}

func keysOf(signer *signature.Signer) Keys {
	return func(context.Context) ([]*signature.Signer, error) { return []*signature.Signer{signer}, nil }
}

// signedBy returns the same store, for a writer with a key and a reader that trusts it.
func (s schedule) signedBy(signer *signature.Signer) *schedule {
	s.signer, s.trust = signer, signature.Trust{}.With(signer.Issuer())
	return &s
}

func (s *schedule) copied() *schedule {
	copied := *s
	copied.dir = s.t.TempDir()
	must(0, os.CopyFS(copied.dir, os.DirFS(s.dir)))
	return &copied
}

func (s *schedule) path(m *Manifest) store.Path { return store.Local(s.dir).Join(m.ID) }

// forge adds what someone without the key can: backups of any date and content, and records beside the real ones.
func (s *schedule) forge(random *rand.Rand, genuine []*Manifest) {
	forger := *s
	for range 1 + random.IntN(6) {
		victim := genuine[random.IntN(len(genuine))]
		forger.signer = []*signature.Signer{nil, newSigner()}[random.IntN(2)]
		traits := []trait{dated(victim.Created.Add(time.Duration(random.IntN(2400)-1200) * time.Minute))}
		switch random.IntN(4) {
		case 0:
			traits = append(traits, onMasters("x"), inEtcd("2"), func(m *Manifest) { m.ControlPlane = ControlPlane{CAs: []string{"other"}}; m.Lasting = nil })
		case 1:
			traits = append(traits, func(m *Manifest) { m.TakenAfter, m.ClusterName = []string{victim.ID}, "forged" })
		}
		forger.take([]int64{1, 1000, 1e6}[random.IntN(3)], traits...)

		e := s.entry(victim)
		must(0, os.CopyFS(filepath.Join(s.dir, fmt.Sprint(random.Uint32())), os.DirFS(e.Location)))
		if forger.signer == nil {
			e.Signature = signature.None()
		}
		r := []record{acceptedRecord, pinnedRecord, keptRecord}[random.IntN(3)]
		until := time.Now().AddDate(random.IntN(3)-1, 0, 0)
		must(0, e.writeRecord(s.t.Context(), r, lossRecord{e.newRecordHead(), Loss{Seen: victim.Created, Until: until, Large: true}}, forger.signer))
	}
}

func TestForgeriesChangeNothingForRealBackups(t *testing.T) {
	signer := newSigner()
	for seed := range uint64(25) {
		random := rand.New(rand.NewPCG(seed, 0))
		clean := newSchedule(t, 48*time.Hour).signedBy(signer)
		var genuine []*Manifest
		for range 7 {
			genuine = append(genuine, clean.take([]int64{1000, 1000, 1000, 700, 300}[random.IntN(5)]))
		}
		forged := clean.copied()
		forged.forge(random, genuine)

		choose := func(s *schedule) string {
			return choices(where(must(OfCluster(s.list(), "uid")), func(e Entry) bool { return s.trust.Admit(e.Signature) == nil && !e.isMoved() }))[0].ID
		}
		if got, want := choose(forged), choose(clean); got != want {
			t.Errorf("seed %d: %s is chosen, and not %s", seed, got, want)
		}
		if name := forged.entry(genuine[0]).CurrentName; name != "" {
			t.Errorf("seed %d: the cluster is now called %s", seed, name)
		}
		for _, trust := range []signature.Trust{clean.trust, {}} {
			left := func(s *schedule) (ids []*Manifest) {
				s = s.copied()
				must(0, s.tryPrune(PruneOptions{Policy: Policy{Last: 2}, Trust: trust}))
				return slices.DeleteFunc(slices.Clone(genuine), func(m *Manifest) bool { return !s.has(m) })
			}
			if got, want := left(forged), left(clean); !slices.Equal(got, want) || len(want) == 0 {
				t.Errorf("seed %d: %d real backups stay, and not %d", seed, len(got), len(want))
			}
		}
		if got, want := forged.take(900), clean.take(900); fmt.Sprint(got.Suspect, got.ControlPlane, got.TakenAfter) != fmt.Sprint(want.Suspect, want.ControlPlane, want.TakenAfter) {
			t.Errorf("seed %d: the next backup is %+v, and not %+v", seed, got, want)
		}
	}
}

func TestUnsignedBackupsYieldToSignedOnes(t *testing.T) {
	unsigned := newSchedule(t, 48*time.Hour)
	unsigned.take(1000)
	last := unsigned.take(1000)
	s := unsigned.signedBy(newSigner())
	// The cluster is emptied just after the upgrade, and stays so.
	for range 2 {
		if m := s.take(10); len(m.Suspect) == 0 {
			t.Error("the loss is not noticed")
		}
	}
	if got := s.choice(""); !strings.Contains(got, "every signed backup") {
		t.Errorf("got %s", got)
	}
	if s.keepLast(1); !s.has(last) {
		t.Error("the backup from before the loss is gone")
	}

	unsigned = newSchedule(t, 48*time.Hour)
	unsigned.take(1000)
	s = unsigned.signedBy(newSigner())
	first, second := s.take(1000), s.take(1000)
	unsigned.clock = s.clock
	newest := unsigned.take(1000)
	if got := s.choice(""); got != second.ID {
		t.Errorf("got %s; want %s", got, second.ID)
	}
	s.keepLast(2)
	s.wantOnly(first, second, newest)
}

func TestBackupsOfAnEarlierCAAgeOut(t *testing.T) {
	old := newSchedule(t, 48*time.Hour).signedBy(newSigner())
	old.take(1000)
	last := old.take(1000)
	s := old.signedBy(newSigner())
	newest := s.take(1000)
	// With no anchor, either signer may be the forger.
	must(0, s.tryPrune(PruneOptions{Policy: Policy{Last: 1}}))
	s.wantOnly(last, newest)
	s.keepLast(1)
	s.wantOnly(newest)
}

func TestRecordsNeedTheBackupsOwnSigner(t *testing.T) {
	ctx := t.Context()
	s := newSchedule(t, 48*time.Hour).signedBy(newSigner())
	pinned, other, suspect := s.take(1000), s.take(1000), s.take(10)
	if _, err := Pin(ctx, s.path(pinned), keysOf(newSigner()), false); err == nil {
		t.Error("a stranger's pin is written")
	}
	must(Pin(ctx, s.path(pinned), keysOf(s.signer), false))
	pin := must(os.ReadFile(filepath.Join(s.dir, pinned.ID, pinnedFile)))
	must(0, errors.Join(s.path(other).Join(pinnedFile).WriteBytes(ctx, pin), s.path(suspect).Join(acceptedFile).WriteBytes(ctx, pin)))
	if s.entry(other).Pinned || s.entry(suspect).Good() || len(s.entry(other).Ignored) != 1 {
		t.Error("a copied record counts")
	}
	if must(Accept(ctx, s.path(suspect), keysOf(s.signer), false)); !s.entry(suspect).Good() {
		t.Error("the acceptance does not count")
	}
	s.keepLast(1)
	s.wantOnly(pinned, other, suspect) // The second is from before the loss.
	if _, was, err := Unpin(ctx, s.path(pinned), false); err != nil || !was {
		t.Fatal(was, err)
	}
	s.keepLast(1)
	s.wantOnly(other, suspect)
}

func TestABackupThatIsPinnedDuringAPruneStays(t *testing.T) {
	s := newSchedule(t, 48*time.Hour)
	first, second := s.take(1000), s.take(1000)
	plans, _, err := planPrune(t.Context(), store.Local(s.dir), PruneOptions{Policy: Policy{Last: 1}}, progress.Silent{})
	must(0, err)
	must(Pin(t.Context(), s.path(first), nil, false))
	must(0, (&Pruning{Backups: plans[0].verdicts}).each(t.Context(), (*Verdict).delete))
	s.wantOnly(first, second)
}

func TestAnOldBackupDoesNotPassForANewOne(t *testing.T) {
	s := newSchedule(t, 48*time.Hour).signedBy(newSigner())
	m := s.take(1000)
	for name, want := range map[string]signature.State{newID(time.Now()): signature.Wrong, "before-the-upgrade": signature.Trusted} {
		must(0, os.CopyFS(filepath.Join(s.dir, name), os.DirFS(filepath.Join(s.dir, m.ID))))
		if got := must(readEntry(t.Context(), store.Local(s.dir).Join(name), s.trust)).Signature; got.State != want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestClustersGoByTheirNewestName(t *testing.T) {
	called := func(name string) trait { return func(m *Manifest) { m.ClusterName = name } }
	s := newSchedule(t, 48*time.Hour)
	s.take(1000, called("old"))
	s.take(1000, called("prod"))
	last := s.take(1000)
	other := s.take(1000, called("staging"), onMasters("x"), inEtcd("2"), func(m *Manifest) { m.Cluster.UID, m.Cluster.CAFingerprint = "other", "other" })
	if s.choice("prod") != last.ID || s.choice("staging") != other.ID || len(must(OfCluster(s.list(), "prod"))) != 3 {
		t.Errorf("got %s and %s", s.choice("prod"), s.choice("staging"))
	}
	for name, want := range map[string]string{"kubernetes": "", "cluster.local": "", "prod-eu": "prod-eu", "two words": "", "-x": ""} {
		if got := tellingName(name); got != want {
			t.Errorf("%q: got %q", name, got)
		}
	}
}

func TestANameOrALabelDoesNotLeadToAForgery(t *testing.T) {
	forger := newSchedule(t, 48*time.Hour)
	s := forger.signedBy(newSigner())
	genuine := s.take(1000, func(m *Manifest) { m.Label = "two\nlines" })
	forger.take(1000, func(m *Manifest) { m.Label = "pre-upgrade" })
	forger.take(1000, onMasters("x"), func(m *Manifest) { m.Cluster.UID, m.ClusterName = "other", "prod" })
	for _, o := range []OpenOptions{{Cluster: "prod"}, {Cluster: "uid", Label: "pre-upgrade"}} {
		if _, err := o.chooseAmong(s.list()); err == nil || strings.Contains(fmt.Sprint(outcome.Of(err).Hints), "pre-upgrade") {
			t.Errorf("%+v: got %v", o, err)
		}
	}
	if label := s.entry(genuine).Label; label != "" {
		t.Errorf("got the label %q", label)
	}
	stranger := forger.signedBy(newSigner())
	stranger.clock = time.Now()
	stranger.take(1000, onMasters("a", "trap"))
	p := Prepared{earlier: s.list()}
	if members := p.pastMembers([]*x509.Certificate{s.signer.Issuer()}); len(members) != 3 {
		t.Errorf("a backup would log in to %v", members)
	}
}

func TestAForgedSegmentDoesNotMoveTheChangeLogsEnd(t *testing.T) {
	dir := t.TempDir()
	must(0, os.CopyFS(dir, os.DirFS("testdata/signed-1")))
	health := func() Health { return must(CheckHealth(t.Context(), store.Local(dir), HealthOptions{}))[0] }
	trimmed := func() int {
		return must(Prune(t.Context(), store.Local(dir), PruneOptions{Policy: Policy{Log: time.Second}, DryRun: true}, progress.Silent{})).Segments
	}
	before, trimmedBefore := health(), trimmed()
	hour := must(filepath.Glob(dir + "/log/*/2*"))[0]
	must(0, os.WriteFile(fmt.Sprintf("%s/6-7-%d-aaaa.signed.seg", hour, before.LogUntil.Add(30*time.Second).UnixMicro()), nil, 0o600))
	if after := health(); !after.LogUntil.Equal(before.LogUntil) || len(after.Faults) != len(before.Faults)+1 || trimmed() != trimmedBefore {
		t.Errorf("got %+v, and %d segments to delete in place of %d", after, trimmed(), trimmedBefore)
	}
}
