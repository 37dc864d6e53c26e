package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"
)

// Policy says which backups to keep. A backup stays if any rule wants it.
type Policy struct {
	Last int
	// Within counts back from the newest backup, not from now, so that no backups expire while the schedule is stopped.
	Within time.Duration
	// Each of these keeps the newest backup of that many periods, in UTC. Periods with no backup do not count.
	Hourly, Daily, Weekly, Monthly int
	// Log is how much of the change log to keep, counted back from its end. By default it is kept since the oldest kept backup, up to maxLogAge.
	Log time.Duration
}

// Empty reports whether the policy has no rule.
func (p Policy) Empty() bool { return p == Policy{} }

// reasons says why each backup is kept, newest first. A backup with no reason may be deleted.
func (p Policy) reasons(times []time.Time) [][]string {
	kept := make([][]string, len(times))
	for i, t := range times {
		if p == (Policy{Log: p.Log}) && p.Log > 0 {
			kept[i] = []string{"there is no rule for backups"}
		}
		if i < p.Last {
			kept[i] = append(kept[i], fmt.Sprintf("last %d of %d", i+1, p.Last))
		}
		if p.Within > 0 && times[0].Sub(t) <= p.Within {
			kept[i] = append(kept[i], "within")
		}
	}
	for _, rule := range []struct {
		name   string
		count  int
		period func(time.Time) string
	}{
		{"hourly", p.Hourly, func(t time.Time) string { return t.Format("2006-01-02 15h") }},
		{"daily", p.Daily, func(t time.Time) string { return t.Format(time.DateOnly) }},
		{"weekly", p.Weekly, func(t time.Time) string { year, week := t.ISOWeek(); return fmt.Sprintf("%d-W%02d", year, week) }},
		{"monthly", p.Monthly, func(t time.Time) string { return t.Format("2006-01") }},
	} {
		last := ""
		for i, t := range times {
			if period := rule.period(t.UTC()); period != last && rule.count > 0 {
				kept[i] = append(kept[i], rule.name+" "+period)
				last = period
				rule.count--
			}
		}
	}
	return kept
}

// Verdict says whether a backup, or the files of an unfinished one, are kept or deleted.
type Verdict struct {
	Location    string    `json:"location"`
	Cluster     string    `json:"cluster,omitempty"`
	ClusterName string    `json:"clusterName,omitempty"`
	Created     time.Time `json:"created"`
	Keep        bool      `json:"keep"`
	Reasons     []string  `json:"reasons"`

	folder
	uploads []func(context.Context) error
}

func (e Entry) isMoved() bool { return e.link || e.path.Base() != e.ID }

// exemption says why a backup is kept without being counted by any rule, or is "".
func (e Entry) exemption() string {
	switch {
	case e.isMoved():
		return "the backup's folder was renamed, copied or linked"
	case e.Archived != "":
		return "the backup is in the archive tier " + e.Archived
	case e.Future:
		return "the backup's time is in the future"
	}
	return ""
}

// judge applies the policy to one cluster's backups, newest first. Good, incomplete, suspect and damaged backups are
// counted separately, so that a worse backup never causes a better one to be deleted.
func (p Policy) judge(entries []Entry) []Verdict {
	verdicts := make([]Verdict, len(entries))
	byOrigin(entries, func(evidence []Entry, own map[int]int) {
		judged := p.countTogether(evidence)
		for from, to := range own {
			verdicts[to] = judged[from]
		}
	})
	// An origin's oldest good backup that stays decides how long its doubtful ones do. For unsigned ones, that of any origin does.
	oldestKept := map[string]time.Time{}
	for i, e := range entries {
		if e.Dependable() && e.exemption() == "" && (len(verdicts[i].Reasons) > 0 || e.Kept != nil) {
			oldestKept[e.origin()], oldestKept[""] = e.Created, e.Created
		}
	}
	best := bestVouched(entries)
	for i, e := range entries {
		verdicts[i].conclude(e, cmp.Or(oldestKept[e.origin()], oldestKept[trustedOrigin]))
		if state := e.Signature.State; state != best[0].Signature.State && e.Damage == "" {
			verdicts[i].Reasons = slices.DeleteFunc(verdicts[i].Reasons, func(reason string) bool { return reason == newestGood })
			verdicts[i].Reasons = slices.Insert(verdicts[i].Reasons, 0, string(state)+" (counted apart)")
		}
	}
	return verdicts
}

const newestGood = "the newest good backup"

// countTogether gives the rules' reasons to keep each backup.
func (p Policy) countTogether(entries []Entry) []Verdict {
	verdicts := make([]Verdict, len(entries))
	var good, incomplete, suspect, damaged []int
	for i, e := range entries {
		verdicts[i] = Verdict{Location: e.Location, Cluster: e.ClusterID(), ClusterName: e.CurrentName, Created: e.Created, folder: e.folder}
		switch {
		case e.exemption() != "":
			verdicts[i].Reasons = []string{e.exemption()}
		case e.Damage != "":
			damaged = append(damaged, i)
		case len(e.Suspect) > 0:
			suspect = append(suspect, i)
		case e.Incomplete:
			incomplete = append(incomplete, i)
		default:
			good = append(good, i)
		}
	}
	for _, indexes := range [][]int{good, incomplete, suspect, damaged} {
		var times []time.Time
		for _, i := range indexes {
			times = append(times, entries[i].Created)
		}
		for n, reasons := range p.reasons(times) {
			verdicts[indexes[n]].Reasons = reasons
		}
	}
	if len(good) > 0 {
		verdicts[good[0]].Reasons = slices.Insert(verdicts[good[0]].Reasons, 0, newestGood)
	}
	return verdicts
}

// conclude turns the rules' reasons into a verdict. oldestKept is the time of the oldest good backup that stays.
func (v *Verdict) conclude(e Entry, oldestKept time.Time) {
	doubtful := !e.Good() && e.exemption() == ""
	switch {
	case e.Pinned:
		v.Keep, v.Reasons = true, append(v.Reasons, "pinned")
	case e.Kept != nil:
		v.Keep, v.Reasons = true, append(v.Reasons, e.Kept.String())
	case len(v.Reasons) == 0:
		v.Reasons = []string{"no rule keeps it"}
	case doubtful && e.Created.Before(oldestKept):
		v.Reasons = []string{"older than every good backup that is kept"}
	default:
		v.Keep = true
	}
	if doubtful && e.Damage != "" {
		v.Reasons = slices.Insert(v.Reasons, 0, "damaged")
	} else if doubtful {
		v.Reasons = slices.Insert(v.Reasons, 0, "suspect")
	}
}
