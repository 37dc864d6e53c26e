package backup

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
)

var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pM\pN._-]{0,62}$`)

// CheckName is for a cluster's name or a backup's label, which must stay one word in a table and on a command line.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("%q is not a name: use up to 63 letters, digits, dots, dashes and underscores, and start with a letter or a digit", name)
	}
	return nil
}

// installersNames are given to every cluster whose operator chose none, and so tell nothing.
var installersNames = []string{"kubernetes", "cluster.local", "default", "cluster"}

// tellingName returns the name in a cluster's data, or "".
func tellingName(name string) string {
	if slices.Contains(installersNames, name) || CheckName(name) != nil {
		return ""
	}
	return name
}

// nameClusters gives each backup the newest name of its cluster. They are newest first.
func nameClusters(entries []Entry) {
	names := map[string]string{}
	for _, group := range byCluster(entries) {
		for _, e := range bestVouched(group) {
			names[e.ClusterID()] = cmp.Or(names[e.ClusterID()], e.ClusterName)
		}
	}
	for i, e := range entries {
		entries[i].CurrentName = names[e.ClusterID()]
	}
}

// ClusterLabel is the cluster's name, or else the start of its ID. --cluster takes either.
func (e Entry) ClusterLabel() string {
	return cmp.Or(e.CurrentName, fmt.Sprintf("%.8s", e.ClusterID()))
}

// clusterName lets a name that the operator once gave outlast a backup that was taken without it. A copy's data has the original's name.
func (p *Prepared) clusterName(m *Manifest) string {
	name := p.options.ClusterName
	taken, earlier := withNewest(m, p.earlier)
	for _, e := range earlier {
		if e.ClusterID() == taken.ClusterID() && (e.isTrusted() || p.signer == nil) {
			name = cmp.Or(name, e.ClusterName)
		}
	}
	if m.ControlPlane.Copy {
		return name
	}
	return cmp.Or(name, tellingName(p.summary.ClusterName))
}
