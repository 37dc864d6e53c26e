package checks

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// This file has the advice for bringing a master back. None of it may lead to a second cluster (invariants 4 and 5).

const neverPutBack = "do not put this host's manifests back: with no data, its etcd could start an empty cluster behind the API's address"

// parkManifests is the hint for a master that has lost its etcd manifest. Every command accepts a parked manifest, and
// starts it only on the right data.
func parkManifests(facts *cluster.Facts) outcome.Hint {
	if slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool { return m.IsUnit(staticpods.Etcd) }) {
		return outcome.Hintf("put etcd's unit and its settings back on that host, and do not start it; the extract command writes out a backup's copies. Then run: %s", facts.Command("doctor"))
	}
	return outcome.Hintf("copy the missing manifests into %s on that host; the extract command writes out a backup's copies. "+
		"Never put the etcd manifest into the kubelet's manifests folder, where it could start an empty cluster. Then run: %s", cluster.ParkingDir, facts.Command("doctor"))
}

// JoinSteps is the safe way to make a blank host a master again. It is empty unless it is clear which cluster is the real one, and that has a quorum.
func JoinSteps(facts *cluster.Facts, host cluster.Absent) outcome.Hint {
	groups := cluster.Groups(facts.Masters)
	if len(groups) == 0 || !groups[0].HasQuorum() || groups[0][0].Emptied || cluster.Contested(groups) {
		return outcome.Hint{}
	}
	through, name := groups[0][0], cmp.Or(cluster.Label(host.Member), host.Name)
	switch {
	case facts.IsAPIHost(host.Member):
		return outcome.Hintf("this host ran no etcd, so join it again as you did at installation, with kubeadm join --control-plane")
	case through.Advice.CanRebuild:
		return outcome.Hintf("%s; make it a master again from the others' files, with no outage: %s", neverPutBack, facts.Command("replace-member", name))
	}
	var steps []outcome.Hint
	if slices.ContainsFunc(through.Members(), func(member snapshot.Member) bool { return cluster.SameMember(member, host.Member) }) {
		steps = append(steps, outcome.Hintf("remove the host's old member: %s", facts.Command("replace-member", name, "--remove-only")))
	}
	steps = append(steps, through.Advice.Join(through, name, host.Member)...)
	steps = append(steps, outcome.Hintf("see what is still missing, such as keepalived: %s", facts.Command("doctor")))
	hint := outcome.Hintf("%s; join the host as a new master, in this order", neverPutBack)
	for n, step := range steps {
		hint = outcome.Join(hint, outcome.Hintf("%d. %s", n+1, step))
	}
	return hint
}

// OrAnotherMachine is the start of a hint for a master that cannot be reached. It is "" where no run can make a master.
func OrAnotherMachine(facts *cluster.Facts, name string) string {
	if !facts.Advice().CanRebuild {
		return ""
	}
	return "to put a blank host in its place, use replace-member " + shell.Quote(name) + " --with HOST; "
}

// blankHost is the advice of a command that would change every master.
func blankHost(facts *cluster.Facts, host cluster.Absent) outcome.Hint {
	const orFromBackup = "to restore a backup onto every master, this one included, add --fresh-hosts to restore"
	latest := facts.Latest()
	midRun := latest != nil && (latest.State == engine.Unfinished || latest.State == engine.Undoing)
	if steps := JoinSteps(facts, host); !steps.IsZero() && !midRun {
		return outcome.Hintf("%s\nthat loses no data; %s", steps, orFromBackup)
	}
	hint := outcome.Hintf("%s\nto continue without this host, add --without %s; afterwards, doctor says how to join it again", neverPutBack, shell.Quote(host.Name))
	if midRun || len(facts.Masters) > 0 && !facts.Advice().CanRebuild {
		return hint
	}
	return outcome.Hintf("%s\n%s", hint, orFromBackup)
}

func isBlank(host cluster.Absent) bool { return errors.Is(host.Err, cluster.ErrBlank) }

// blankHost is doctor's advice.
func (d *diagnosis) blankHost(host cluster.Absent) outcome.Hint {
	if steps := JoinSteps(d.Facts, host); !steps.IsZero() {
		return cmp.Or(d.cause(""), steps)
	}
	return outcome.Hintf("%s\nthe other masters need a quorum before this host can join; if they cannot be fixed: %s", neverPutBack, d.lastResort())
}

// parkFirst adds "park the manifest first" to any hint that could start an etcd that would bootstrap a new, empty cluster.
func (f Findings) parkFirst(facts *cluster.Facts) {
	for _, m := range facts.EtcdHosts() {
		hasNoData := m.Status == nil && m.DataDir != "" && m.DiskErr == nil && !m.Disk.HasData
		if !hasNoData || m.LayoutErr != nil || !m.Has(staticpods.Etcd) || m.IsParked(staticpods.Etcd) || !m.WouldBootstrap(m.Program(staticpods.Etcd)) {
			continue
		}
		command := outcome.Command("sudo mkdir -p %s && sudo mv %s %[1]s", cluster.ParkingDir, shell.Quote(path.Join(m.Kubelet.ManifestDir, m.DefinedBy(staticpods.Etcd))))
		if m.IsUnit(staticpods.Etcd) {
			command = parkByHand(m.Units[staticpods.Etcd])
		}
		park := outcome.Hintf("this master's data is gone, so first keep its etcd from starting an empty cluster, on %s: %s", m.Name, command)
		for i, finding := range f {
			// A hint with no text is one of our own commands, which stop etcd before they touch anything.
			if finding.Node == m.Name && finding.Severity == Fault && finding.Hint.Text != "" {
				f[i].Hint = outcome.Hintf("%s\nthen %s", park, finding.Hint)
			}
		}
	}
}

// powerOff is the advice that must come before every mention of --waive fenced.
func powerOff(names []string) string {
	return "power off " + strings.Join(slices.Sorted(slices.Values(names)), ", ") + " and keep them off, since together they would form a second cluster that takes writes"
}

// KeepOff says how to treat the masters that a run leaves out, and how to bring them back. It is empty if there is none.
func KeepOff(facts *cluster.Facts, leftOut []snapshot.Member) outcome.Hint {
	var names []string
	for _, member := range leftOut {
		if name := cluster.Label(member); !facts.IsAPIHost(member) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return outcome.Hint{}
	}
	slices.Sort(names)
	replace := facts.Command("replace-member", names[0])
	if len(names) == 1 {
		return outcome.Hintf("%s is left out. Keep it powered off until you are ready to bring it back. Then boot it and run: %s", names[0], replace)
	}
	return outcome.Hintf("Keep %s powered off: booted together, they can form a second cluster on the old data, and take writes. "+
		"To bring them back, boot one, replace its member, and only then boot the next. For the first: %s", strings.Join(names, ", "), replace)
}
