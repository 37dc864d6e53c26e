package backup

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const (
	// When the object count falls by largeLoss percent, the last backup from before the fall is kept for keptAfterLoss.
	largeLoss     = 25
	keptAfterLoss = 7 * 24 * time.Hour
	// A fall by more than slightLoss percent may be the start of a large loss. Retention could delete the earlier backup
	// before that is known. So that backup is kept while the count stays low, for up to lossWindow.
	slightLoss = 5
	lossWindow = 30 * 24 * time.Hour
)

// Lasting counts the objects that stay until someone deletes them, unlike Events and leases.
type Lasting struct {
	Count int64 `json:"count"`
	// Peak is a higher count from an earlier backup. It lets a slow fall be detected after that backup is pruned.
	Peak *Peak `json:"peak,omitempty"`
}

// Peak is the highest count within lossWindow, and since the last large loss.
type Peak struct {
	Count int64     `json:"count"`
	Time  time.Time `json:"time"`
}

// Loss is a fall in the object count, for which a backup is kept regardless of the retention rules.
type Loss struct {
	Reason string `json:"reason"`
	// Seen is the time of the backup that showed the loss.
	Seen  time.Time `json:"seen"`
	Until time.Time `json:"until"`
	// Large is false for a fall that may still become large. That backup can be pruned again if the count recovers.
	Large bool `json:"large"`
}

func (l Loss) String() string {
	until := l.Until.UTC().Format("2006-01-02 15:04 UTC")
	if l.Large {
		return fmt.Sprintf("kept until %s: %s", until, l.Reason)
	}
	return fmt.Sprintf("kept until %s, or until the count recovers: %s", until, l.Reason)
}

// objects returns the number of keys if lasting objects were not counted. That is too high, which only makes the backup more likely to be kept.
func (m *Manifest) objects() int64 {
	if m.Lasting == nil {
		return m.Etcd.Keys
	}
	return m.Lasting.Count
}

func fellMuch(from, to int64) bool     { return from > 0 && 100*(from-to) >= largeLoss*from }
func fellSlightly(from, to int64) bool { return 100*(from-to) > slightLoss*from }

// markLosses sets Kept on one cluster's backups, which are newest first. It returns the peak that the newest is measured against.
func markLosses(backups []*Entry, now time.Time) (peak Peak) {
	var series []*Entry
	for _, e := range slices.Backward(backups) {
		e.Kept = e.recorded
		if !e.Future {
			series = append(series, e)
		}
	}
	start := 0 // Backups before start belong to a loss that is already handled.
	for i := 1; i < len(series); i++ {
		e := series[i]
		for e.Created.Sub(series[start].Created) > lossWindow {
			start++
		}
		peak = peakOf(series[start:i], e.Created)
		sudden := fellMuch(series[i-1].objects(), e.objects())
		if sudden {
			keepLastOf(series[:i], e, true)
		}
		large := fellMuch(peak.Count, e.objects())
		if large || i == len(series)-1 && fellSlightly(peak.Count, e.objects()) {
			for _, top := range topsOf(series[start:i], peak) {
				keepLastOf(series[:start+top+1], e, large)
			}
		}
		// The backup that showed a recorded loss may be pruned by now.
		accounted := slices.ContainsFunc(series[start:i], func(before *Entry) bool {
			return before.recorded != nil && !e.Created.Before(before.recorded.Seen)
		})
		if sudden || large || accounted {
			start, peak = i, Peak{}
		}
	}
	for _, e := range backups {
		if e.Kept != nil && (now.After(e.Kept.Until) || e.Damage != "") {
			e.Kept = nil
		}
	}
	return peak
}

func peakOf(backups []*Entry, at time.Time) (peak Peak) {
	for _, e := range backups {
		if e.Lasting != nil && e.Lasting.Peak != nil {
			if handed := *e.Lasting.Peak; handed.Count > peak.Count && at.Sub(handed.Time) <= lossWindow {
				peak = handed
			}
		}
		if e.objects() >= peak.Count {
			peak = Peak{e.objects(), e.Created}
		}
	}
	return peak
}

// topsOf returns the indexes of the backup with the most objects, and of the last one that was still close to the
// peak. The first has the most of the lost objects, and the second has the newest state of everything else.
func topsOf(backups []*Entry, peak Peak) []int {
	var fullest, lastClose int
	for i, e := range backups {
		if e.objects() >= backups[fullest].objects() {
			fullest = i
		}
		if !fellSlightly(peak.Count, e.objects()) {
			lastClose = i
		}
	}
	return []int{fullest, max(fullest, lastClose)}
}

// keepLastOf keeps the last backup that is not damaged, and also the last good one.
func keepLastOf(backups []*Entry, after *Entry, large bool) {
	foundSuspect := false
	for _, e := range slices.Backward(backups) {
		suspect := len(e.Suspect) > 0
		if e.Damage != "" || suspect && foundSuspect {
			continue
		}
		if e.Kept == nil && e.objects() > after.objects() {
			e.Kept = newLoss(e, after, large)
		}
		if !suspect {
			return
		}
		foundSuspect = true
	}
}

func newLoss(before, after *Entry, large bool) *Loss {
	describe := func(e *Entry) string {
		if e.Lasting == nil {
			return fmt.Sprintf("%d keys", e.objects())
		}
		return fmt.Sprintf("%d %s", e.objects(), e.lastingUnit())
	}
	cause := "a loss of objects may have begun after this backup"
	switch {
	case before.Lasting == nil && after.Lasting != nil:
		cause = "a loss after this backup cannot be ruled out, since its count includes Events"
	case large:
		cause = "this backup is from before a large loss"
	}
	loss := &Loss{
		Reason: fmt.Sprintf("%s (this backup has %s, and a later backup had %s)", cause, describe(before), describe(after)),
		Seen:   after.Created, Until: before.Created.Add(lossWindow), Large: large,
	}
	if large {
		loss.Until = after.Created.Add(keptAfterLoss)
	}
	return loss
}

// lossRecord is the content of keptFile. It remains after retention has deleted the backups that showed the loss.
type lossRecord struct {
	recordHead
	Loss
}

// parseLoss counts a record that cannot be read as a loss at the time of its file.
func (f folder) parseLoss(content []byte) *Loss {
	var record lossRecord
	if json.Unmarshal(content, &record) != nil || record.Until.IsZero() {
		file, _ := f.file(keptFile)
		return &Loss{Reason: keptFile + " marks this backup as from before a large loss", Seen: file.Modified, Until: file.Modified.Add(keptAfterLoss), Large: true}
	}
	return &record.Loss
}
