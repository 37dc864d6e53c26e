package checks

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// definitions is the check that reports a fault in how a master's etcd is defined.
func definitions(m *cluster.Master) string {
	if m.IsUnit(staticpods.Etcd) || !m.UsesKubelet() {
		return Units
	}
	return Manifests
}

// decidingFlags say where a program's data and its peers are. A process that has others than its files would not come back as it was.
var decidingFlags = []string{"name", "data-dir", "wal-dir", "initial-advertise-peer-urls", "advertise-client-urls", "etcd-servers", "etcd-prefix", "secure-port"}

// reporter is Fault or Advise.
type reporter func(check, node string, hint outcome.Hint, format string, args ...any)

// units reports what would keep a run from stopping a master's units and only those, or from starting them on the new data.
func (f *Findings) units(m *cluster.Master, report reporter) {
	if m.UnitsErr != nil {
		report(Units, m.Name, outcome.Hintf("see on that host whether systemd answers: %s", outcome.Command("systemctl status")), "%v", m.UnitsErr)
		return
	}
	var ours []string
	for _, unit := range m.Units {
		ours = append(ours, unit.Name)
	}
	for _, component := range m.Components() {
		if m.IsUnit(component) {
			if problem, hint := unitProblem(m, component, ours); problem != "" {
				report(Units, m.Name, hint, "%s %s", m.DefinedBy(component), problem)
			}
		}
	}
}

func unitProblem(m *cluster.Master, component staticpods.Component, ours []string) (string, outcome.Hint) {
	unit := m.Units[component]
	bound := slices.DeleteFunc(slices.Clone(unit.Process.Bound), func(name string) bool { return slices.Contains(ours, name) })
	switch {
	case unit.Err != nil:
		return unit.Err.Error(), outcome.Hint{}
	case unit.Process.IsScript:
		return fmt.Sprintf("starts %s, which is a script, as with kubespray's etcd_deployment_type docker; so its stop cannot be proven", unit.Command.Words[0]),
			outcome.Hintf("have the unit start %s itself; or restore with etcd's own tools, from the snapshot that extract --raise-revision writes out", component)
	case unit.Isolation != "":
		return fmt.Sprintf("has %s=, so its paths or addresses may not be the host's", unit.Isolation),
			outcome.Hintf("remove that setting; or restore with etcd's own tools, from the snapshot that extract --raise-revision writes out")
	case unit.User != "" && unit.Process.Owner == "":
		return fmt.Sprintf("runs as the user %s, which the host does not have", unit.User), outcome.Hintf("create that user")
	case slices.ContainsFunc(unit.State.Triggers, func(name string) bool { return strings.HasSuffix(name, ".socket") }):
		return "is started by a socket, which would keep its port open", outcome.Hintf("have %s open its own ports", component)
	case len(bound) > 0:
		return fmt.Sprintf("cannot be stopped alone, since %s has BindsTo= for it", strings.Join(bound, ", ")), outcome.Hintf("stop that yourself first, and start it again afterwards")
	case unit.Process.OtherDataDir != "":
		return fmt.Sprintf("runs on the data in %s, and its files now say %s", unit.Process.OtherDataDir, m.DataDir),
			outcome.Hintf("make its files say what it runs with; or, if you have moved that data away on purpose, stop the unit")
	case component == staticpods.Etcd && m.Status != nil && unit.State.IsStopped():
		return "is not running, and yet etcd answers", outcome.Hintf("stop the etcd that runs outside the unit")
	}
	for _, flag := range decidingFlags {
		if running, written := unit.Process.Flags[flag], unit.Flags()[flag]; unit.Process.Flags != nil && running != written && unit.Unresolved(flag) == nil {
			return fmt.Sprintf("runs with --%s=%q, and its files now say %q", flag, running, written), outcome.Hintf("make its files say what it runs with; a restart with those files could start on other data")
		}
	}
	return "", outcome.Hint{}
}

// systemdUnits reports the units that do not run. What only a run would trip over is a warning.
func (d *diagnosis) systemdUnits(m *cluster.Master) {
	if m.LayoutErr == nil {
		d.units(m, d.Advise)
	}
	isRunOpen := slices.ContainsFunc(d.Findings, func(f Finding) bool { return f.Check == UnfinishedRun })
	if unit := m.Units[staticpods.Etcd]; unit.Joins && m.Disk.HasData && !isRunOpen {
		remove := outcome.Command("sudo rm %s && sudo systemctl daemon-reload", shell.Quote(unit.JoiningFile()))
		d.Advise(Units, m.Name, outcome.Hintf("delete it, on %s: %s", m.Name, remove), "%s is left from a replacement that was given up, and overrides the unit's command", unit.JoiningFile())
	}
	for _, component := range m.Components() {
		unit := m.Units[component]
		if !m.IsUnit(component) || m.UnitsErr != nil || unit.State.Runs() && !unit.Parked {
			continue
		}
		name := shell.Quote(unit.Name)
		hint := outcome.Hintf("fix any error in its log, and start it on %s: %s", m.Name, outcome.Command("sudo systemctl start %s", name))
		switch {
		case component == staticpods.Etcd || m.ClientURL != "" && !m.UsesEveryMember && m.Status == nil:
			hint = d.etcdHint(m) // The other three cannot run without this master's etcd.
		case unit.Parked:
			hint = outcome.Hintf("let it start again, on %s: %s", m.Name, outcome.Command("sudo rm %s && sudo systemctl daemon-reload && sudo systemctl start %s", shell.Quote(unit.ParkingFile()), name))
		}
		hint = cmp.Or(d.cause(m.Name), hint)
		switch words := d.probes(m).LogSummaries[unit.Name]; {
		case unit.Parked:
			d.Fault(Units, m.Name, hint, "%s is parked: %s keeps it from starting", unit.Name, unit.ParkingFile())
		case component == staticpods.Etcd && m.LayoutErr == nil && m.DiskErr == nil && !m.Disk.HasData:
			d.Fault(Units, m.Name, hint, "%s is not running (%s), and its data in %s is gone", unit.Name, unit.State.Sub, m.DataDir)
		case words != "":
			d.Fault(Units, m.Name, hint, "%s is not running (%s); its log says: %s", unit.Name, unit.State.Sub, words)
		default:
			d.Fault(Units, m.Name, hint, "%s is not running (%s)", unit.Name, unit.State.Sub)
		}
	}
}

// neverWritten finds an etcd with no Kubernetes that has started again after it lost all its data. Nothing else tells that from a new one.
func (d *diagnosis) neverWritten() {
	if d.OnlyEtcd() && len(d.Missing) == 0 && !slices.ContainsFunc(d.Masters, func(m *cluster.Master) bool { return m.Status == nil || m.Revision() > 1 }) {
		hint := outcome.Hintf("a new etcd passes after its first write; if this one had keys, they are lost, so bring them back: %s", d.Command("restore", "BACKUP"))
		d.Fault(DataDir, "", hint, "etcd is empty, and no key has ever been written to its present data")
	}
}

// parkByHand keeps a unit stopped across a reboot, as a run does, and stops no other.
func parkByHand(unit units.Unit) outcome.Hint {
	const command = `sudo mkdir -p %s && printf '[Unit]\nConditionPathExists=!%%s\n' %s | sudo tee %[2]s && sudo systemctl daemon-reload && sudo systemctl stop --job-mode=ignore-requirements %s`
	return outcome.Command(command, shell.Quote(path.Dir(unit.ParkingFile())), shell.Quote(unit.ParkingFile()), shell.Quote(unit.Name))
}

// etcdUnitHint never starts an etcd that has no data, or that has another cluster's (invariants 4 and 5).
func (d *diagnosis) etcdUnitHint(m *cluster.Master) outcome.Hint {
	unit := m.Units[staticpods.Etcd]
	switch name := shell.Quote(unit.Name); {
	case m.DiskErr == nil && !m.Disk.HasData:
		return d.rebuild(m.Name)
	case unit.State.Active == "inactive" && slices.Contains(d.Main(), m):
		return outcome.Hintf("start it on %s: %s", m.Name, outcome.Command("sudo systemctl start --no-block %s", name))
	default:
		return outcome.Hintf("fix the error in the log of %s, and start it; if this member's data is damaged: %s", unit.Name, d.rebuild(m.Name))
	}
}
