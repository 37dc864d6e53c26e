package checks

import (
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// machines finds where the data and the machines disagree, as they do after a restore with etcd's own tools.
func (d *diagnosis) machines() {
	if d.API == nil {
		return
	}
	for _, address := range d.API.DeadServers {
		d.Advise(ServiceNetwork, "", outcome.Hintf("this ends by itself within a minute; if it does not, delete the key in etcd that ends in /masterleases/ and that IP address"),
			"the kubernetes Service sends pods to %s, where no API server answers", address)
	}
	for _, m := range d.API.Unregistered {
		d.Fault(Nodes, m.Name, outcome.Hintf("a kubelet registers when it starts, so restart it on %s: %s", m.Name, outcome.Command("sudo systemctl restart kubelet")), "this master has no Node")
	}
	for _, m := range d.API.Unmarked {
		const role = "node-role.kubernetes.io/control-plane"
		name := shell.Quote(m.Kubelet.NodeName)
		mark := outcome.Command("kubectl label node %s %s= && kubectl taint node %s %s:NoSchedule", name, role, name, role)
		d.Advise(Nodes, m.Name, outcome.Hintf("give it the role again: %s", mark), "this master's Node lacks the control plane's label, which the other masters have, so ordinary pods may run there")
	}
}
