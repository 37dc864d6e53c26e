package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/job"
)

func (p *Text) setup(plan job.SetupPlan, masters []job.MasterPlan) {
	if plan.Copy != "" {
		p.field("Copy", "gets the ID "+plan.Copy+", and CAs and a token key of its own; "+
			"CronJobs and unfinished Jobs are suspended, followers are scaled to 0, and the original's Nodes and admission webhooks are left out")
	}
	if move := plan.APIAddress; move != nil {
		p.field("API address", fmt.Sprintf("%s, in place of %s", move.To, move.From))
	}
	if len(plan.Dropped) > 0 {
		p.field("Dropped", strings.Join(plan.Dropped, ", ")+": no machine takes the place")
	}
	for _, host := range plan.FreshHosts {
		p.line("")
		p.toned(strong, "On the blank host %s (%s):", host.Name, host.Address)
		if host.Replaces != "" {
			p.field("In place of", fmt.Sprintf("%s (%s)", host.Replaces, host.OldAddress))
		}
		p.hostFiles(host, ", made from those of "+cmp.Or(host.MadeAfter, host.Replaces, host.Name))
		if i := slices.IndexFunc(masters, func(m job.MasterPlan) bool { return m.Name == host.Name }); i >= 0 {
			p.field("Start", strings.Join(slices.Concat(masters[i].Stops, masters[i].KeepsRunning), ", "))
			p.exactField("Data in", masters[i].DataDir)
		}
	}
	for _, host := range plan.Rewritten {
		p.line("")
		p.toned(strong, "In the files of %s:", host.Name)
		if host.OldAddress != "" {
			p.field("Address", fmt.Sprintf("%s, in place of %s, which the machine no longer has", host.Address, host.OldAddress))
		}
		p.hostFiles(host, "; the old ones are kept")
	}
}

func (p *Text) hostFiles(host job.HostPlan, remark string) {
	p.field("Write", count(int64(host.Files), "file")+remark)
	if len(host.Signed) > 0 {
		p.field("Sign", count(int64(len(host.Signed)), "certificate"))
	}
	p.field("Restart", strings.Join(host.Restarts, ", "))
}

// rebuild says whether a backup is enough for blank hosts.
func (p *Text) rebuild(r *backup.Rebuild) {
	if r == nil {
		return
	}
	if len(r.Gaps) == 0 {
		p.field("Blank hosts", "the backup can rebuild every master")
	}
	for _, gap := range r.Gaps {
		p.alert("Gap", gap+", so it cannot rebuild a lost master")
	}
}
