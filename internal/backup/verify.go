package backup

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// The results of checking one backup.
const (
	Valid      = "valid"
	Damaged    = "damaged"
	Unreadable = "unreadable"
	Archived   = "archived"
	// Untrusted is a backup that --trust or --require-signature refuses.
	Untrusted = "untrusted"
)

// Checked is one backup of a store that was verified.
type Checked struct {
	Location string    `json:"location"`
	Time     time.Time `json:"time,omitzero"`
	Result   string    `json:"result"`
	// Problem says why the result is not Valid.
	Problem     string            `json:"problem,omitempty"`
	Suspect     []string          `json:"suspect,omitempty"`
	DigestsOnly bool              `json:"digestsOnly,omitempty"`
	Signature   signature.Verdict `json:"signature,omitzero"`

	err error
}

// StoreCheck is every backup of a store, and its change log.
type StoreCheck struct {
	Store   string           `json:"store"`
	Backups []Checked        `json:"backups"`
	Log     *changelog.Check `json:"log,omitempty"`
}

// Count returns how many backups have a result.
func (s StoreCheck) Count(result string) (n int) {
	for _, c := range s.Backups {
		if c.Result == result {
			n++
		}
	}
	return n
}

// VerifyAll continues after a fault, and returns its results together with the error.
func VerifyAll(ctx context.Context, o OpenOptions, report progress.Reporter) (StoreCheck, error) {
	in, err := Locate(ctx, o.Location, o.Store)
	if err != nil {
		return StoreCheck{}, err
	}
	found, pairs, err := readEverything(ctx, in, o.Trust)
	if err != nil {
		return StoreCheck{}, new(Backup).advise(err)
	}
	entries, err := OfCluster(found.entries, o.Cluster)
	if err == nil {
		entries, err = WithLabel(entries, o.Label)
	}
	if err != nil {
		return StoreCheck{}, err
	}
	s := StoreCheck{Store: in.String()}
	each := o
	each.Cluster, each.DigestsSuffice = "", true
	for _, e := range entries {
		s.Backups = append(s.Backups, e.verify(ctx, each, report))
	}
	for _, p := range pairs {
		brief, err := check(ctx, p.snapshot(), each, report)
		s.Backups = append(s.Backups, Checked{Location: p.snapshot().String(), Time: brief.Time, Suspect: brief.Suspect}.with(err))
	}
	// The cluster of these backups is unknown.
	for _, u := range found.unread {
		s.Backups = append(s.Backups, Checked{Location: u.path.String(), Time: u.began}.with(u.err))
	}
	if err := context.Cause(ctx); err != nil {
		return StoreCheck{}, err
	}
	if len(s.Backups) == 0 {
		return s, outcome.New(outcome.Refused, "%s holds no backup", in.Label()).Hint("name the folder or URL that was given to backup --to")
	}
	slices.SortStableFunc(s.Backups, func(a, b Checked) int { return b.Time.Compare(a.Time) })
	log, logErr := changelog.Read(ctx, in, o.Trust, report)
	if logErr == nil {
		// The change log is only as good as the backups that it starts from.
		for i, e := range entries {
			if slices.ContainsFunc(s.Backups, func(c Checked) bool { return c.Location == e.Location && c.Result == Damaged }) {
				entries[i].Damage = Damaged
			}
		}
		s.Log, logErr = verifyLog(ctx, log, entries, o, report)
	}
	return s, cmp.Or(errors.Join(s.damage(), s.untrusted()), logErr, s.unread())
}

// readEverything also finds what cluster-backup.sh wrote.
func readEverything(ctx context.Context, in store.Path, trust signature.Trust) (found listing, pairs []pair, err error) {
	info, err := in.Stat(ctx)
	if err != nil {
		return found, nil, err
	}
	if info.IsDir {
		_, err = readEntry(ctx, in, trust)
	}
	if err == nil || errors.Is(err, errBadManifest) {
		return found, nil, outcome.New(outcome.Usage, "--all needs a store, but %s is a single backup", in.Label()).
			Hint("check this backup with: %s", outcome.Command("etcd-restore verify %s", shell.Quote(in.String())))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return found, nil, err
	}
	if found, err = readStore(ctx, in, trust); err != nil {
		return found, nil, err
	}
	// A folder that cannot be listed is among the unread ones.
	if pairs, err = findPairs(ctx, in, 1); len(found.unread) > 0 {
		err = nil
	}
	return found, pairs, err
}

func (e Entry) verify(ctx context.Context, o OpenOptions, report progress.Reporter) Checked {
	c := Checked{Location: e.Location, Time: e.Created, Suspect: e.Suspect, Signature: e.Signature}
	switch {
	case e.Damage != "":
		c.Result, c.Problem = Damaged, e.Damage
		return c
	case e.OutOfReach():
		c.Result, c.Problem = Archived, "the backup is in the archive tier "+e.Archived
		return c
	}
	brief, err := check(ctx, e.path, o, report)
	// A store may hold backups for older keys. A wrong key is detected only after the snapshot's digest has matched.
	if errors.Is(err, seal.ErrWrongKey) {
		report.Warn("none of the --identity keys decrypts %s, so only its digests are checked", e.ID)
		o.Identities = nil
		brief, err = check(ctx, e.path, o, report)
	}
	c.DigestsOnly = brief.DigestsOnly
	return c.with(err)
}

func (c Checked) with(err error) Checked {
	switch {
	case err == nil:
		c.Result = Valid
		return c
	case errors.Is(err, store.ErrArchived):
		c.Result = Archived
	case isAny(err, signature.ErrUntrusted, signature.ErrRequired):
		c.Result = Untrusted
	case isDamage(err) && !errors.Is(err, errNewerFormat):
		c.Result = Damaged
	default:
		c.Result = Unreadable
	}
	c.Problem, c.err = err.Error(), err
	return c
}

func (s StoreCheck) damage() error {
	if s.Count(Damaged) == 0 {
		return nil
	}
	return outcome.New(outcome.Refused, "%d of %d backups are damaged", s.Count(Damaged), len(s.Backups)).
		Hint("use only the backups that are listed as valid, and prefer a signed one to a newer one that is not; if the newest is damaged, take a backup now")
}

func (s StoreCheck) untrusted() error {
	i := slices.IndexFunc(s.Backups, func(c Checked) bool { return c.Result == Untrusted })
	if i < 0 {
		return nil
	}
	refusal := outcome.New(outcome.Refused, "nothing that you trust vouches for %d of %d backups", s.Count(Untrusted), len(s.Backups))
	refusal.Hints = SignatureHints(s.Backups[i].err)
	return refusal
}

func (s StoreCheck) unread() error {
	i := slices.IndexFunc(s.Backups, func(c Checked) bool { return c.Result == Unreadable })
	if i < 0 {
		return nil
	}
	failure := outcome.New(outcome.Failed, "%d of %d backups could not be checked; the first error: %w", s.Count(Unreadable), len(s.Backups), s.Backups[i].err)
	failure.Hints = outcome.Of(s.Backups[i].err).Hints
	return failure
}

// check opens one backup as any command would, and closes it again.
func check(ctx context.Context, path store.Path, o OpenOptions, report progress.Reporter) (brief Brief, err error) {
	o.Location = path.String()
	err = progress.Do(report, "Verifying "+path.Base(), 0, func(io.Writer) error {
		b, err := openPath(ctx, path, o, progress.Silent{})
		if err == nil {
			brief = b.Brief()
			b.Close()
		}
		return err
	})
	return brief, err
}

// VerifyLog reads the whole change log of the store that the backup was chosen from. It returns nil if there is none.
func (b *Backup) VerifyLog(ctx context.Context, report progress.Reporter) (*changelog.Check, error) {
	if b.Store == "" || b.Manifest == nil {
		return nil, nil
	}
	// A failure to list is reported below.
	if has, err := changelog.IsIn(ctx, b.stored.Dir().Join("..")); !has && err == nil {
		return nil, nil
	}
	o := b.options
	o.Label = "" // Any backup may be a base.
	log, found, err := readLog(ctx, b.stored.Dir().Join(".."), o, progress.WithoutTasks{Reporter: report})
	if err != nil {
		return nil, err
	}
	return verifyLog(ctx, log, found.entries, b.options, report)
}

func verifyLog(ctx context.Context, log changelog.Log, entries []Entry, o OpenOptions, report progress.Reporter) (*changelog.Check, error) {
	if o.Cluster != "" {
		log = logOf(log, entries)
	}
	if len(log) == 0 {
		return nil, nil
	}
	var result changelog.Check
	err := progress.Do(report, "Verifying the change log", 0, func(io.Writer) (err error) {
		result, err = log.Verify(ctx, Bases(entries), o.Identities)
		return err
	})
	if err != nil {
		return nil, new(Backup).advise(err)
	}
	if len(result.Faults) > 0 {
		return &result, outcome.New(outcome.Refused, "the change log is damaged").Hint("only the ranges above can be restored; if none reaches the present, take a backup now")
	}
	return &result, nil
}
