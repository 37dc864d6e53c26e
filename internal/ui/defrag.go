package ui

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/etcd-restore/etcd-restore/internal/defrag"
	"github.com/etcd-restore/etcd-restore/internal/doctor"
)

// DefragPlan shows the members in the order of their turns, and then the findings.
func DefragPlan(plan defrag.Preview) Text {
	var p Text
	p.toned(strong, "Plan: defrag")
	if len(plan.Members) > 0 {
		p.defragMembers(plan.Members)
		p.line("")
	}
	switch {
	case plan.Idle:
		p.field("Steps", "none; no member is fragmented enough")
	case !plan.Refused:
		p.defragSteps(plan)
	}
	if !plan.Refused {
		p.line("")
	}
	p.findings(plan.Findings)
	p.toDoIt(plan.Command)
	return p
}

func (p *Text) defragMembers(members []defrag.Member) {
	rows := [][]string{{"MEMBER", "ROLE", "ETCD", "SIZE", "IN USE", "QUOTA", "DISK FREE"}}
	for _, m := range members {
		free, quota := "unknown", knownSize(m.Quota)
		if m.DiskFree != nil {
			free = size(*m.DiskFree)
		}
		if m.Quota < 0 {
			quota = "none"
		}
		rows = append(rows, []string{m.Name, m.Role, cmp.Or(m.Version, "unknown"), knownSize(m.Size), knownSize(m.InUse), quota, free})
	}
	p.table(table{rows: rows, spare: []string{"ETCD"}})
}

func knownSize(bytes int64) string {
	if bytes == 0 {
		return "unknown"
	}
	return size(bytes)
}

func (p *Text) defragSteps(plan defrag.Preview) {
	if plan.Compact {
		p.field("Compact", "to the current revision; every key keeps its current value")
		p.alert("Warning", "old revisions cannot be brought back. A watcher that is behind must list again, and a follower that is stopped or behind gets a gap in its change log")
	}
	var turns, skipped []string
	var handsOver, measured bool
	for _, m := range plan.Members {
		switch m.Action {
		case defrag.Skip:
			skipped = append(skipped, m.Name)
			continue
		case defrag.Measure:
			turns = append(turns, m.Name+"*")
			measured = true
		case defrag.Defragment:
			turns = append(turns, m.Name)
		}
		handsOver = handsOver || m.Role == "leader"
	}
	p.field("Defragment", strings.Join(turns, " > "))
	if measured {
		p.field("", "* only if it is fragmented enough after the compaction")
	}
	p.field("Leave as is", strings.Join(skipped, ", "))
	for _, m := range plan.Members {
		if handsOver && m.Role == "follower" {
			p.field("Leader", "goes last, after handing the leadership to "+m.Name)
			break
		}
	}
	if len(turns) > 0 {
		p.field("Meanwhile", "a member serves nothing during its turn, so the clients that use it wait")
	}
	if plan.NoSpace {
		p.field("Alarm", "NOSPACE is cleared, if every member then has space under its quota")
	}
}

// DefragOutcome is how a defragmentation that succeeded ended.
func DefragOutcome(r defrag.Result) Text {
	var p Text
	switch members := count(int64(len(r.Defragmented)), "member"); {
	case r.NothingToDo:
		p.line("Nothing was changed: no member is fragmented enough.")
	case r.ClearedAlarms > 0:
		p.labelled(good, "Done: ", "defragmented "+members+", and cleared the NOSPACE alarm. etcd takes writes again.")
	default:
		p.labelled(good, "Done: ", "defragmented "+members+".")
	}
	if r.CompactedTo > 0 {
		p.field("Compacted to", fmt.Sprint("revision ", r.CompactedTo))
	}
	for _, m := range r.Defragmented {
		p.field("Defragmented", fmt.Sprintf("%s, from %s to %s, in %.1f s", m.Name, size(m.Before), size(m.After), m.Seconds))
	}
	p.field("New leader", r.NewLeader)
	for _, warning := range r.Warnings {
		p.hint(caution, fieldLabel("Warning"), warning)
	}
	return p
}

// usage shows what fills a database that is nearly full.
func (p *Text) usage(u *doctor.Usage) {
	if u == nil {
		return
	}
	p.line("")
	p.toned(strong, "What fills the %s database of %s:", knownSize(u.Size), u.Member)
	if u.InUse > 0 {
		p.field("Free pages", size(u.Size-u.InUse))
	}
	if u.Problem == "" {
		if u.InUse > 0 {
			p.field("Old revisions", "about "+size(u.InUse-u.Current)+", with etcd's own overhead")
		}
		p.field("Current data", fmt.Sprintf("about %s in %s", size(u.Current), count(u.Keys, "key")))
	} else if u.Measured == 0 {
		p.alert("Current data", "not measured: "+u.Problem)
	} else {
		p.alert("Current data", fmt.Sprintf("only %s of %s were measured, so these figures are rough and may lack some: %s", humanize.Comma(u.Measured), count(u.Keys, "key"), u.Problem))
	}
	if len(u.Largest) == 0 {
		return
	}
	rows := [][]string{{"TYPE OR KEY PREFIX", "KEYS", "SIZE", "LARGEST NAMESPACES"}}
	for _, share := range u.Largest {
		var namespaces []string
		for _, namespace := range share.Namespaces {
			namespaces = append(namespaces, fmt.Sprintf("%s (%s)", namespace.Name, size(namespace.Bytes)))
		}
		rows = append(rows, []string{fmt.Sprintf("%.100s", share.Name), humanize.Comma(share.Keys), size(share.Bytes), strings.Join(namespaces, ", ")})
	}
	p.line("")
	p.table(table{rows: rows, remarks: true})
}
