package backup

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/progress"
)

func TestRevisionBound(t *testing.T) {
	now := time.Unix(1_800_000_000, 0)
	const byClock, hour = 1_800_000_000_000_000, 3_600_000_000
	for name, c := range map[string]struct {
		revision int64
		taken    time.Time
		want     int64
	}{
		"a cluster that was never raised":      {5000, now.Add(-time.Hour), byClock},
		"a backup of unknown age":              {5000, time.Time{}, byClock},
		"a cluster that was raised a day ago":  {byClock - 24*hour, now.Add(-time.Hour), byClock},
		"a cluster that a fast clock raised":   {byClock + 24*hour, now.Add(-time.Hour), byClock + 25*hour + 10_000_000},
		"the same, in a backup of unknown age": {byClock + 24*hour, time.Time{}, byClock + 24*hour + 10_000_000},
		"a clock that is behind the backup's":  {5000, now.Add(time.Hour), byClock + hour},
		"a revision that would overflow":       {math.MaxInt64 - 5, now, 0},
	} {
		if got, err := revisionBound(c.revision, c.taken, now); got != c.want || (err != nil) != (c.want == 0) {
			t.Errorf("%s: got %d, %v; want %d", name, got, err, c.want)
		}
	}
}

type clockWarnings struct {
	progress.Silent
	text string
}

func (w *clockWarnings) Warn(format string, args ...any) { w.text += fmt.Sprintf(format, args...) }

func TestRaisingWarnsOfASlowClock(t *testing.T) {
	b := must(Open(t.Context(), OpenOptions{Location: formatOne}, progress.Silent{}))
	defer b.Close()
	var report clockWarnings
	if now := b.Time.Add(time.Hour); must(b.raisedRevision(now, &report)) != now.UnixMicro() || report.text != "" {
		t.Errorf("a right clock did not set the revision, or got the warning %q", report.text)
	}
	slow := b.Time.Add(-time.Hour)
	if got := must(b.raisedRevision(slow, &report)); got != b.Time.UnixMicro() || !strings.Contains(report.text, "before the backup's time") {
		t.Errorf("a slow clock gave %d, and the warning %q", got, report.text)
	}
	b.TimeFrom = "file"
	if got := must(b.raisedRevision(slow, &report)); got != slow.UnixMicro() {
		t.Errorf("a file's date moved the revision to %d", got)
	}
}
