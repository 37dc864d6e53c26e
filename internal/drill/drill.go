// Package drill tests a snapshot: with a real etcd, by decoding every object, and with a real API server if there is one.
package drill

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/trial"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Options say what to test.
type Options struct {
	File    *snapshot.File
	Summary objects.Summary
	// Keyring has the keys for encryption at rest.
	Keyring kube.Keyring
	Want    Expected
	// LostKubernetes is true if the data has no Kubernetes, and earlier backups of it had.
	LostKubernetes bool
	// APIServer may be nil. NoAPIServer then says why.
	APIServer   *trial.Program
	NoAPIServer string
	Waive       []string
}

// Expected is what the backup's manifest says.
type Expected struct{ Keys, Revision int64 }

type drilling struct {
	Options
	*Result
	report progress.Reporter
}

// Run adds its checks to a result. Its error is trouble on this machine; the result has the faults in the data.
func Run(ctx context.Context, o Options, r *Result, report progress.Reporter) error {
	d := &drilling{o, r, report}
	if err := d.checkEtcd(ctx); err != nil || r.Failed(CheckEtcd) {
		return err
	}
	if o.Summary.Keyspace.Prefix == "" {
		d.checkPlainKeys()
		return nil
	}
	data, err := objects.Open(ctx, o.File, o.Summary, o.Keyring, report)
	if err != nil {
		return err
	}
	if err := d.checkObjects(ctx, data); err != nil {
		return err
	}
	return d.checkAPIServer(ctx, data)
}

func (d *drilling) timed(title string, seconds *float64, work func() error) error {
	began := time.Now()
	defer func() { *seconds = secondsSince(began) }()
	return progress.Do(d.report, title, 0, func(io.Writer) error { return work() })
}

// blame notes a failed check, unless the cause is on this machine.
func (d *drilling) blame(ctx context.Context, check string, err error) error {
	if ctx.Err() != nil || errors.As(err, new(syscall.Errno)) {
		return cmp.Or(context.Cause(ctx), err)
	}
	d.Note(check, Failed, "%v", err)
	return nil
}

func (d *drilling) checkObjects(ctx context.Context, data *objects.Snapshot) error {
	var audit objects.Audit
	err := d.timed("Decoding every object", &d.DecodeSeconds, func() (err error) {
		audit, err = data.Audit(ctx)
		return err
	})
	if err != nil {
		return err
	}
	d.Objects, d.Decrypted = audit.Objects, audit.Decrypted
	if len(audit.Locked) == 0 && len(audit.BehindKMS) > 0 {
		d.Note(checks.EncryptionKeys, Warning, "%d objects were decrypted, and these could not be tried: %s", audit.Decrypted, strings.Join(audit.BehindKMS.Lines(), "; "))
	} else {
		d.judge(checks.EncryptionKeys, audit.Locked, "some objects cannot be decrypted", fmt.Sprintf("%d objects are encrypted at rest, and were decrypted", audit.Decrypted))
	}
	d.judge(checks.KubernetesData, audit.Damaged, "some objects cannot be decoded", fmt.Sprintf("%d objects were decoded", audit.Objects))
	if len(audit.Unchecked) > 0 {
		d.Note(CheckOtherValues, Skipped, "%s", strings.Join(audit.Unchecked.Lines(), "; "))
	}
	return nil
}

// checkPlainKeys is for an etcd with no Kubernetes, whose values the check of etcd has already read.
func (d *drilling) checkPlainKeys() {
	d.Note(checks.EncryptionKeys, Skipped, notKubernetes)
	switch {
	case d.LostKubernetes:
		d.Note(checks.KubernetesData, d.failedOrWaived(checks.KubernetesData), "the backup holds no Kubernetes data, and earlier ones did")
	case d.File.Info().Keys == 0:
		d.Note(checks.KubernetesData, d.failedOrWaived(checks.KubernetesData), "the backup holds no keys at all")
	default:
		d.Note(checks.KubernetesData, Skipped, notKubernetes)
	}
	d.Note(CheckAPIServer, Skipped, notKubernetes)
	d.hasNoKubernetes = true
}

const notKubernetes = "the data is not a Kubernetes cluster's"

func (d *drilling) failedOrWaived(check string) Verdict {
	if slices.Contains(d.Waive, check) {
		return Waived
	}
	return Failed
}

func (d *drilling) judge(check string, unread objects.Unread, failure, success string) {
	if len(unread) == 0 {
		d.Note(check, Passed, "%s", success)
	} else {
		d.Note(check, d.failedOrWaived(check), "%s: %s", failure, strings.Join(unread.Lines(), "; "))
	}
}

func (d *drilling) checkAPIServer(ctx context.Context, data *objects.Snapshot) error {
	program := d.Options.APIServer
	switch {
	case d.Summary.Needs.Prefix == "":
		d.Note(CheckAPIServer, Skipped, notKubernetes)
		return nil
	case program == nil:
		d.Note(CheckAPIServer, Skipped, "%s", d.NoAPIServer)
		return nil
	}
	d.Result.APIServer = program
	began := time.Now()
	defer func() { d.APISeconds = secondsSince(began) }()
	err := trial.Run(ctx, trial.Options{File: d.File, Summary: d.Summary, Objects: data, Program: *program}, d.report, func(c *trial.Cluster) error {
		return progress.Do(d.report, "Listing every object through the API", 0, func(io.Writer) error {
			count, types, err := c.ListAll(ctx)
			if err != nil {
				return err
			}
			verdict, except := Passed, ""
			if len(c.Unlistable) > 0 {
				verdict, except = Warning, "; it cannot list "+strings.Join(c.Unlistable, ", ")+" without a conversion webhook"
			}
			if len(c.LeftOut) > 0 {
				verdict, except = Warning, except+"; the objects that cannot be decrypted or decoded were left out"
			}
			d.Note(CheckAPIServer, verdict, "kube-apiserver %s started on it, and listed %d objects of %d types%s", program.Version, count, types, except)
			return nil
		})
	})
	if err != nil {
		return d.blame(ctx, CheckAPIServer, err)
	}
	return nil
}
