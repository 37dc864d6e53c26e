package drill

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/trial"
)

// The names of the drill's own checks. Two more are checks.EncryptionKeys and checks.KubernetesData.
const (
	CheckBackup      = checks.ValidBackup
	CheckEtcd        = "etcd"
	CheckOtherValues = "other-values"
	CheckAPIServer   = "api-server"
	CheckFreshHosts  = checks.FreshHosts
)

// Verdict is how a check ended.
type Verdict string

// The verdicts. Only Failed fails a drill.
const (
	Passed  Verdict = "passed"
	Failed  Verdict = "failed"
	Waived  Verdict = "waived"
	Warning Verdict = "warning"
	Skipped Verdict = "skipped"
)

// Check is one thing that a drill looked at.
type Check struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"result"`
	Detail  string  `json:"detail"`
}

// Result is the record of a drill: what was checked, when, where and by which version.
type Result struct {
	Passed  bool      `json:"passed"`
	Started time.Time `json:"started"`
	Host    string    `json:"host"`
	Tool    string    `json:"tool"`
	Checks  []Check   `json:"checks"`

	Keys      int64          `json:"keys"`
	Bytes     int64          `json:"bytes"`
	Revision  int64          `json:"revision"`
	Objects   int            `json:"objects"`
	Decrypted int            `json:"decrypted"`
	APIServer *trial.Program `json:"apiServer,omitempty"`

	RestoreSeconds float64 `json:"restoreSeconds"`
	StartSeconds   float64 `json:"startSeconds"`
	ReadSeconds    float64 `json:"readSeconds"`
	DecodeSeconds  float64 `json:"decodeSeconds"`
	APISeconds     float64 `json:"apiSeconds"`
	// Seconds is the total, from Begin to End.
	Seconds float64 `json:"seconds"`

	began           time.Time
	hasNoKubernetes bool
}

// Begin starts the record of a drill by a version of this program.
func Begin(tool string) *Result {
	host, _ := os.Hostname() // The record is of use without it.
	now := time.Now()
	return &Result{Started: now.UTC().Truncate(time.Millisecond), Host: host, Tool: tool, Checks: []Check{}, began: now}
}

func secondsSince(began time.Time) float64 {
	return time.Since(began).Round(time.Millisecond).Seconds()
}

// Note adds a check.
func (r *Result) Note(name string, verdict Verdict, format string, args ...any) {
	r.Checks = append(r.Checks, Check{name, verdict, fmt.Sprintf(format, args...)})
}

// Failed reports whether a check has failed.
func (r *Result) Failed(name string) bool {
	return slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Name == name && c.Verdict == Failed })
}

// End completes the record, and returns the command's error. trouble is what kept the drill from finishing, or nil.
func (r *Result) End(trouble error) error {
	r.Seconds = secondsSince(r.began)
	i := slices.IndexFunc(r.Checks, func(c Check) bool { return c.Verdict == Failed })
	r.Passed = trouble == nil && i < 0
	switch {
	case r.Passed || errors.As(trouble, new(*outcome.Error)) || errors.Is(trouble, outcome.ErrInterrupted):
		return trouble
	case trouble != nil:
		return outcome.New(outcome.Failed, "the drill could not run: %w", trouble).Hint("a drill needs disk space for two databases and 200 MB under TMPDIR")
	}
	failure := outcome.New(outcome.Refused, "the drill failed: %s", r.Checks[i].Detail)
	switch r.Checks[i].Name {
	case checks.EncryptionKeys:
		return failure.Hint("take backups with --node or --local, so that they hold the keys; if you keep the keys elsewhere, give them to drill with --encryption-config, or add --waive encryption-keys")
	case checks.KubernetesData:
		if r.hasNoKubernetes {
			return failure.Hint("check that the backups are taken from the right etcd, and that it has not been wiped; if the data is as it should be, add --waive kubernetes-data")
		}
		return failure.Hint("the cluster cannot list those types either; find the objects with the get command, and delete them there, or add --waive kubernetes-data")
	case CheckAPIServer:
		return failure.Hint("check that the kube-apiserver has the cluster's version; to look at the data yourself, use the serve command")
	}
	return failure.Hint("do not rely on this backup; take a new backup, and run the drill on the new one")
}
