package ui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/drill"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/trial"
)

// Drill shows each check of a drill.
func Drill(b backup.Brief, r *drill.Result, now time.Time) Text {
	var p Text
	if r.Passed {
		p.toned(good, "%s passed its drill.", b.Location)
	} else {
		p.toned(bad, "%s did not pass its drill.", b.Location)
	}
	p.brief(b, now)
	for _, check := range r.Checks {
		label := strings.ToUpper(string(check.Verdict[:1])) + string(check.Verdict[1:])
		if check.Verdict == drill.Passed {
			p.field(label, check.Detail)
		} else {
			p.alert(label, check.Name+": "+check.Detail)
		}
	}
	p.field("Time", fmt.Sprintf("%.1f s, of which %.1f to restore, %.1f to start etcd, %.1f to read %s, %.1f to decode and %.1f for the API server",
		r.Seconds, r.RestoreSeconds, r.StartSeconds, r.ReadSeconds, size(r.Bytes), r.DecodeSeconds, r.APISeconds))
	return p
}

// Serving says that a scratch copy's API is ready, and how the copy differs from the backup.
func Serving(b backup.Brief, program trial.Program, c *trial.Cluster, kubeconfig string, now time.Time) Text {
	var p Text
	p.toned(good, "Ready: a scratch copy of %s is served at %s.", b.Location, c.Server)
	p.brief(b, now)
	p.field("API server", program.Version+", with no controllers and no webhooks; logs, exec and port-forward do not work")
	p.field("Left out", suffixed(c.APIServices, ", which pods serve"))
	p.field("One version", suffixed(c.OneVersion, ": only as stored, since a webhook converts them"))
	p.alert("May not list", suffixed(c.Unlistable, ": stored in several versions, which a webhook converts; the get command reads them"))
	p.line("")
	p.hint(plain, "", outcome.Hintf("In another terminal: %s", outcome.Command("kubectl --kubeconfig %s get pods -A", shell.Quote(kubeconfig))))
	p.line("Ctrl-C stops it, and deletes the copy with all that you change in it.")
	return p
}

// suffixed is "" for no names.
func suffixed(names []string, suffix string) string {
	if len(names) == 0 {
		return ""
	}
	return strings.Join(slices.Sorted(slices.Values(names)), ", ") + suffix
}
