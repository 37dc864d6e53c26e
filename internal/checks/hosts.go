package checks

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const (
	// etcd warns from a skew of one second, and we can read a clock only to about a second.
	allowedSkew = 2 * time.Second
	renewAhead  = 30 * 24 * time.Hour
	// SilentAfter is how long a kubelet's lease lasts. It is renewed four times as often.
	SilentAfter = 40 * time.Second
)

// Clock estimates the masters' common time. If two masters disagree, our own clock decides.
func (e *Examination) Clock() time.Time {
	ahead := []time.Duration{}
	for _, m := range e.Masters {
		if m.Machine.Hostname != "" {
			ahead = append(ahead, m.Machine.Ahead())
		}
	}
	if len(ahead)%2 == 0 {
		ahead = append(ahead, 0)
	}
	slices.Sort(ahead)
	return e.Now.Add(ahead[len(ahead)/2])
}

func (d *diagnosis) clocks() {
	common := d.Clock().Sub(d.Now)
	describe := func(skew time.Duration) string {
		amount := skew.Abs().Round(time.Second).String()
		if skew > 0 {
			return amount + " ahead of"
		}
		return amount + " behind"
	}
	// A slow answer makes a reading inexact, and the common time is one such reading.
	var loosest time.Duration
	for _, m := range d.Masters {
		loosest = max(loosest, (m.Machine.MostAhead-m.Machine.LeastAhead)/2)
	}
	for _, m := range d.Masters {
		if m.Machine.Hostname != "" && (m.Machine.LeastAhead > common+loosest+allowedSkew || m.Machine.MostAhead < common-loosest-allowedSkew) {
			d.Fault(ClockSkew, m.Name, outcome.Hintf("correct the clock and keep it synchronized; on %s: %s", m.Name, outcome.Command("sudo chronyc makestep")),
				"this master's clock is %s the other masters' clocks, so valid certificates and leases can look expired or not yet valid", describe(m.Machine.Ahead()-common))
		}
	}
	if common.Abs() > time.Minute {
		d.Advise(ClockSkew, "", outcome.Hintf("correct the clock that is wrong"), "the masters' clocks are %s this machine's clock", describe(common))
	}
}

func (d *diagnosis) certificates(m *cluster.Master) {
	certificates, now, advice := m.Certificates, d.Clock(), d.Advice()
	if m.Admin != nil && m.Admin == d.Admin() && m.Admin.Token == "" {
		certificates = append(slices.Clone(certificates), m.Admin.Certificate)
	}
	for _, c := range certificates {
		before := len(d.Findings)
		d.share(func(f *Findings) { f.certificate(m.Name, c, now, advice) })
		if len(d.Findings) == before && c.Cert.NotAfter.Sub(now) < renewAhead {
			d.Advise(Certificates, m.Name, advice.RenewEarly, "%s expires on %s", c.Path, c.Cert.NotAfter.UTC().Format(time.DateOnly))
		}
	}
}

// kubelets uses the nodes' leases. A Node's conditions stay as they were when nothing can update them.
func (d *diagnosis) kubelets() {
	silent := map[string]time.Duration{}
	if d.API != nil {
		for name, last := range d.API.Heartbeats {
			silent[name] = d.Clock().Sub(last).Round(time.Second)
		}
	}
	for _, m := range d.Masters {
		name, see := m.Kubelet.NodeName, outcome.Hintf("read the kubelet's log on %s: %s", m.Name, outcome.Command("sudo journalctl -u kubelet"))
		// The kubelet dates its lease by its own clock.
		age := silent[name] + d.Now.Add(m.Machine.Ahead()).Sub(d.Clock()).Round(time.Second)
		switch _, hasLease := silent[name]; {
		case !m.UsesKubelet():
			continue // If it has a kubelet, that is judged as a worker's is.
		case errors.Is(m.LayoutErr, cluster.ErrBlank): // Its kubelet cannot run until it has a configuration.
		case m.KubeletErr != nil:
			d.Fault(Kubelet, m.Name, outcome.Hintf("start the kubelet on %s: %s", m.Name, outcome.Command("sudo systemctl restart kubelet")), "the kubelet is not running: %v", m.KubeletErr)
		case m.KubeletExpired:
			d.Fault(Kubelet, m.Name, d.Advice().KubeletClient, "the kubelet's certificate has expired, so the kubelet cannot report to the API")
		case hasLease && age > SilentAfter:
			if etcdIsAtFault(m) {
				see = d.etcdHint(m)
			}
			d.Fault(Kubelet, m.Name, cmp.Or(d.cause(m.Name), see), "the kubelet last reported %s ago%s", age, d.nodeReadiness(name))
		}
		delete(silent, name)
	}
	var workers []string
	for _, name := range slices.Sorted(maps.Keys(silent)) {
		switch isMaster := d.nodeReadiness(name) != ""; {
		case silent[name] <= SilentAfter:
		case slices.ContainsFunc(d.stillLeftOut(), func(member snapshot.Member) bool { return cluster.Names(name, member) }): // It is meant to be off.
		case slices.ContainsFunc(d.nodesWithoutMember(), func(node corev1.Node) bool { return node.Name == name }):
			d.Fault(Kubelet, name, outcome.Hintf("if the machine is gone for good, delete its Node: %s", outcome.Command("kubectl delete node %s", shell.Quote(name))), "the kubelet last reported %s ago%s", silent[name], d.nodeReadiness(name))
		case isMaster || slices.Contains(d.API.ReadyWorkers, name):
			d.Fault(Kubelet, name, outcome.Hintf("read the kubelet's log on %s: %s", name, outcome.Command("sudo journalctl -u kubelet")), "the kubelet last reported %s ago%s", silent[name], cmp.Or(d.nodeReadiness(name), ", though its Node says Ready"))
		default:
			workers = append(workers, name)
		}
	}
	if len(workers) > 0 {
		d.Advise(Kubelet, "", outcome.Hintf("delete the Node of a machine that is gone for good; on the others, read the kubelet's log: %s", outcome.Command("sudo journalctl -u kubelet")), "the kubelets of %d workers have stopped reporting: %.200s", len(workers), strings.Join(workers, ", "))
	}
}

// etcdIsAtFault is true if a master's etcd is down although its kubelet does its work. A kubelet that uses its own
// master's API server then falls silent, and its log says only that.
func etcdIsAtFault(m *cluster.Master) bool {
	if m.IsUnit(staticpods.Etcd) {
		return m.Status == nil && !m.UsesEveryMember
	}
	pod := m.Pods[staticpods.Etcd]
	wasStarted := slices.ContainsFunc(m.Containers, func(c staticpods.Container) bool { return c.File == pod.File })
	return m.ClientURL != "" && m.Status == nil && (pod.Parked || m.OnDisk(staticpods.Etcd) == nil || wasStarted)
}

func (d *diagnosis) nodeReadiness(name string) string {
	for _, node := range d.API.Masters {
		if node.Name == name && IsReady(node) {
			return ", though its Node says Ready"
		} else if node.Name == name {
			return ", and its Node is not Ready"
		}
	}
	return ""
}

// isNetworkPod reports whether a static pod is one that every master runs and that kubelets depend on.
func isNetworkPod(pod staticpods.Manifest) bool {
	return slices.Contains([]string{"keepalived", "haproxy", "kube-vip", "coredns", "mdns-publisher"}, pod.Name)
}

func (d *diagnosis) staticPods(m *cluster.Master) {
	d.share(func(f *Findings) {
		if !d.etcdIsAService() {
			f.manifests(m, d.Facts)
		}
		f.duplicates(m, m.OtherDuplicates)
		f.StoppedPods(m)
	})
	if d.systemdUnits(m); !m.UsesKubelet() {
		return
	}
	var missed []string
	for _, other := range d.Masters {
		for _, pod := range other.Others {
			stopped := slices.ContainsFunc(m.Stopped, func(file string) bool { return path.Base(file) == pod.File })
			if isNetworkPod(pod) && other.Role == m.Role && m.APIURL != "" && !stopped && !slices.ContainsFunc(m.Others, pod.SamePod) && !slices.Contains(missed, pod.Name) {
				missed = append(missed, pod.Name)
				d.Fault(Manifests, m.Name, outcome.Hintf("put %s back in %s; the extract command writes out a backup's copy", pod.File, m.Kubelet.ManifestDir), "this master has no manifest for %s, which %s runs", pod.Name, other.Name)
			}
		}
	}
	if m.RuntimeErr != nil {
		d.Fault(Runtime, m.Name, outcome.Hintf("start the container runtime on %s", m.Name), "the pods cannot be listed: %v", m.RuntimeErr)
	}
	for _, pod := range slices.Concat(m.ControlPlane(), m.Others) {
		d.staticPod(m, pod)
	}
}

func (d *diagnosis) staticPod(m *cluster.Master, pod staticpods.Manifest) {
	report, hint := d.Fault, cmp.Or(d.cause(m.Name), outcome.Hintf("read the pod's log on %s, under /var/log/pods/%s_%s-*", m.Name, pod.Namespace, pod.Name))
	switch {
	case pod.Component == "" && !isNetworkPod(pod):
		report = d.Advise
	case pod.Component == staticpods.Etcd && m.Status == nil || pod.Component != "" && m.ClientURL != "" && !m.UsesEveryMember && m.Status == nil:
		hint = d.etcdHint(m) // The other three cannot run without this master's etcd.
	}
	var newest staticpods.Container
	for _, c := range m.Containers {
		if c.File == pod.File && !c.Auxiliary && (newest.ID == "" || c.Running || !newest.Running && c.Restarts > newest.Restarts) {
			newest = c
		}
	}
	switch words := d.probes(m).LogSummaries[pod.File]; {
	case pod.Component != "" && m.OnDisk(pod.Component) == nil && pod.Component != staticpods.Etcd:
		report(Manifests, m.Name, outcome.Hintf("put the manifest back on %s: %s", m.Name, outcome.Command("sudo cp %s %s", m.StandIns[pod.Component].From, m.Kubelet.ManifestDir)), "the manifest of %s is missing", pod.Name)
	case pod.Component != "" && m.OnDisk(pod.Component) == nil:
		report(Manifests, m.Name, d.rebuild(m.Name), "the manifest of %s is missing", pod.Name)
	// Only etcd's manifest is dangerous to put back, but the other three pods need their master's etcd.
	case pod.Parked && (pod.Component == "" || pod.Component != staticpods.Etcd && d.cause(m.Name).IsZero() && (m.HasQuorum() || m.Role == cluster.APIOnly)):
		report(StaticPods, m.Name, outcome.Hintf("put the manifest back on %s: %s", m.Name, outcome.Command("sudo mv %s %s", path.Join(cluster.ParkingDir, pod.File), m.Kubelet.ManifestDir)), "%s is parked: its manifest was moved out of the kubelet's manifests folder", pod.Name)
	case pod.Parked:
		report(StaticPods, m.Name, cmp.Or(d.cause(m.Name), d.rebuild(m.Name)), "%s is parked: its manifest was moved to %s, where the kubelet does not run it", pod.Name, cluster.ParkingDir)
	case m.RuntimeErr != nil:
	case newest.ID == "":
		report(StaticPods, m.Name, cmp.Or(d.cause(m.Name), outcome.Hintf("read the kubelet's log on %s: %s", m.Name, outcome.Command("sudo journalctl -u kubelet"))), "%s has a manifest but no container", pod.Name)
	case !newest.Running && words != "":
		report(StaticPods, m.Name, hint, "%s has exited (restarts: %d); its log says: %s", pod.Name, newest.Restarts, words)
	case !newest.Running:
		report(StaticPods, m.Name, hint, "%s is not running (restarts: %d)", pod.Name, newest.Restarts)
	case newest.Restarts >= 3 && d.Now.Add(m.Machine.Ahead()).Sub(newest.Created) < 30*time.Second:
		d.Advise(StaticPods, m.Name, hint, "%s has only just started, after %d restarts, and may be crash-looping", pod.Name, newest.Restarts)
	}
}

// IsReady reports what a Node says of itself.
func IsReady(node corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}
