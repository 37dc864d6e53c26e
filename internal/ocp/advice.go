package ocp

import utilversion "k8s.io/apimachinery/pkg/util/version"

// minor returns N of a version 4.N, a larger number for any later major version, and 0 if it is unknown.
func minor(version string) int {
	v, err := utilversion.ParseGeneric(version)
	if err != nil || v.Major() < 4 {
		return 0
	}
	return int(100*(v.Major()-4) + v.Minor())
}

// AllMembersDocumented reports whether Red Hat's manual for a version has a restore of all members at once.
func AllMembersDocumented(version string) bool { return minor(version) >= 12 && minor(version) <= 20 }

// NetworkAdvice is the restart of OVN-Kubernetes that Red Hat's manual asks for after a restore, or "". From 4.18 only
// the procedure for all members has this restart, and 4.21 removed that procedure from the manual.
func NetworkAdvice(networkType, version string, allMembers bool) string {
	const lead = "Restart OVN-Kubernetes yourself, since its databases still hold the network from before the restore. "
	switch n := minor(version); {
	case networkType != "OVNKubernetes" || n > 20 || n > 17 && !allMembers:
		return ""
	case n == 0:
		return lead + "The OpenShift version is unknown, so check whether its manual asks for that."
	case n <= 13:
		return lead + "The manual for " + version + " says to delete /var/lib/ovn/etc/*.db on the masters, then in openshift-ovn-kubernetes " +
			"the pods with app=ovnkube-master, then those with app=ovnkube-node."
	}
	return lead + "The manual for " + version + " says to delete the pods with app=ovnkube-control-plane in openshift-ovn-kubernetes. " +
		"Then node by node, masters first: delete /var/lib/ovn-ic/etc/ovn*.db, restart ovs-vswitchd and ovsdb-server, delete its pod with app=ovnkube-node, and wait for the new one."
}
