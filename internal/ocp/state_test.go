package ocp

import (
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

func TestRollouts(t *testing.T) {
	const key = "/kubernetes.io/operator.openshift.io/kubeschedulers/cluster"
	status := func(node string) string {
		return `{"status":{"latestAvailableRevision":7,"nodeStatuses":[{"nodeName":"a","currentRevision":7},{"nodeName":"b",` + node + `}]}}`
	}
	for _, c := range []struct {
		key, value string
		onDisk     int
		want       string
	}{
		{key, status(`"currentRevision":7`), 7, ""},
		{key, status(`"currentRevision":6,"targetRevision":7`), 7, "a at 7, b at 6 -> 7"},
		{key, status(`"currentRevision":6`), 7, "the latest revision is 7"},
		{key, status(`"currentRevision":7`), 9, "a has revision 9 on disk"},
		{"/kubernetes.io/config.openshift.io/clusteroperators/kube-scheduler", `{"status":{"conditions":[{"type":"Progressing","status":"True"}]}}`, 7, "Progressing: "},
		{"/kubernetes.io/config.openshift.io/clusteroperators/console", `{"status":{"conditions":[{"type":"Progressing","status":"True"}]}}`, 7, ""},
		{key, "k8s:enc:", 7, ""},
	} {
		var state State
		state.Add(c.key, []byte(c.value))
		got := strings.Join(state.Rollouts(map[string]Resources{"a": {staticpods.Scheduler: {Number: c.onDisk}}}), "\n")
		if !strings.Contains(got, c.want) || (got == "") != (c.want == "") {
			t.Errorf("%s: got %q, want %q", c.value, got, c.want)
		}
	}
}

func TestUpdating(t *testing.T) {
	for change, want := range map[string]string{
		"state=Done":               "",
		"desiredDrain=drain-2":     "draining",
		"lastAppliedDrain=drain-1": "draining",
		"desiredConfig=2":          "updating",
		"desiredImage=2":           "updating",
		"state=Degraded":           "Degraded",
	} {
		annotations := map[string]string{}
		for _, entry := range []string{"state=Done", "currentConfig=1", "desiredConfig=1", "desiredDrain=uncordon-1", "lastAppliedDrain=uncordon-1", change} {
			name, value, _ := strings.Cut(entry, "=")
			annotations["machineconfiguration.openshift.io/"+name] = value
		}
		if got := Updating(annotations); !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q", change, got)
		}
	}
}

func TestNetworkAdviceFollowsTheVersion(t *testing.T) {
	const before, after = "/var/lib/ovn/etc", "/var/lib/ovn-ic/etc"
	for version, want := range map[string][2]string{
		"4.6.1": {before, before}, "4.13.40": {before, before}, "4.14.0-rc.1": {after, after}, "4.17.8": {after, after},
		"4.18.1": {after, ""}, "4.20.0": {after, ""}, "4.21.0": {}, "5.0.0": {}, "": {"unknown", "unknown"},
	} {
		for i, allMembers := range []bool{true, false} {
			if got := NetworkAdvice("OVNKubernetes", version, allMembers); !strings.Contains(got, want[i]) || (got == "") != (want[i] == "") {
				t.Errorf("%s, all members %t: got %q", version, allMembers, got)
			}
		}
		if got := NetworkAdvice("OpenShiftSDN", version, true); got != "" {
			t.Errorf("%s without OVN: got %q", version, got)
		}
	}
}
