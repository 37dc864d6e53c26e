//go:build lab

package lab

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/checks"
)

// With etcd 3.5 a late member has no name, and is archived.
func TestOpenShift(t *testing.T) {
	startLab(t, openShift, 3, "3.5").play(t, []scenario{
		{name: "CronJob", run: backupByCronJobOnOpenShift, slow: true},
		{name: "a wiped member", run: wipedOnOpenShift, slow: true},
		{name: "the original failure", run: originalFailure},
		{name: "same backup twice", run: twiceOnOpenShift, slow: true},
		{name: "pods that start slowly", run: slowStartOnOpenShift, slow: true},
		{name: "before an upgrade", run: beforeAnUpgrade, slow: true},
		{name: "single", run: singleStrategy, slow: true},
	})
}

// TestOpenShiftWithLostMasters follows the runbook's section on those, and then rolls back.
func TestOpenShiftWithLostMasters(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := startLab(t, openShift, 3, "3.5")
	d, inBackup := l.seed(t), l.revisions(t)
	backup := l.backup(t)
	l.diverge(t, d)
	l.must(t, "halt", "master-1")
	l.must(t, "halt", "master-2")
	l.masters = l.masters[:1]
	flags := []string{"--node", "master-0", "--without", "master-1,master-2", "--yes"}
	stall := l.exits(t, 5, append([]string{"restore", backup, "--strategy", "single", "--waive", "fenced", "--rollout-timeout", "5s"}, flags...)...)
	assertContains(t, stall, "that master is not part of the run")
	l.kubectl(t, server("master-0"), "delete", "node", "master-1", "master-2")
	assertContains(t, l.etcdRestore(t, append([]string{"resume"}, flags...)...).stdout, "If masters are still to be replaced")
	l.assertOperatorsRedeployed(t, inBackup)
	l.assertDataRestored(t, d)

	d.revision = l.etcdctl(t, "master-0", "get", "any").Header.Revision
	assertContains(t, l.exits(t, 4, append([]string{"rollback", "--waive", "lost-writes", "--rollout-timeout", "5s"}, flags...)...), "guard-off")
	l.kubectl(t, server("master-0"), "delete", "node", "master-1", "master-2")
	l.etcdRestore(t, append([]string{"rollback"}, flags...)...)
	l.assertDataAsBefore(t, d, nil)
	if overrides := l.operator(t, "etcd").Spec.UnsupportedConfigOverrides; overrides != nil {
		t.Errorf("the overrides are now %v", overrides)
	}
}

const updatingWorker = `{apiVersion: v1, kind: Node, spec: {unschedulable: true}, metadata: {name: updating, annotations: {
  machineconfiguration.openshift.io/currentConfig: old, machineconfiguration.openshift.io/desiredConfig: new}}}`

const degradedOperator = `{apiVersion: config.openshift.io/v1, kind: ClusterOperator, metadata: {name: console}, spec: {}}`

// originalFailure breaks the cluster as Red Hat's script once did, and restores it from Red Hat's kind of backup.
func originalFailure(t *testing.T, l *lab) {
	d := l.seed(t)
	l.apply(t, updatingWorker+"\n---\n"+degradedOperator)
	l.kubectl(t, "patch", "clusteroperator", "console", "--subresource=status", "--type=merge", `-p={"status":{"versions":[{"name":"operator","version":"4.16.0"}],
		"conditions":[{"type":"Degraded","status":"True","message":"no route","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`)
	l.kubectl(t, append([]string{"cordon"}, l.masters...)...)
	inBackup := l.revisions(t)
	pair := l.vendorPair(t, l.backup(t))
	l.diverge(t, d)

	l.strandTheKubelets(t)
	store := t.TempDir()
	assertContains(t, l.exits(t, 3, "backup", "--node", "master-0", "--to", store), "etcd operator", "--waive rollout")
	l.etcdRestore(t, "backup", "--node", "master-0", "--to", store, "--waive", "rollout")
	var listed struct{ Backups []struct{ Suspect []string } }
	check(t, json.Unmarshal([]byte(l.etcdRestore(t, "list", store, "-o", "json").stdout), &listed))
	assertContains(t, fmt.Sprint(listed.Backups), "etcd operator", "rollout")

	// Red Hat's manual had the other two masters' etcd taken away.
	for _, master := range l.masters[1:] {
		l.must(t, "node", master, "sh", "-ec", `mv "$1/etcd-pod.yaml" /tmp; while pid=$(pidof etcd); do kill -KILL $pid; sleep 0.5; done; mv /var/lib/etcd /tmp`, "-", manifestDir)
	}
	refusal := l.exits(t, 3, "restore", pair, "--node", "master-0", "--dry-run")
	assertContains(t, refusal, "stopped-pods on master-0, master-1, master-2", "the etcd manifest is missing")
	for _, master := range l.masters {
		l.must(t, "run", "ssh", master, regexp.MustCompile(`sudo mv .*`).FindString(refusal))
	}
	others, began := l.otherContainers(t), time.Now()
	oldRevisionFile := readFile(t, l.path("master-0", dataDir, "revision.json"))

	out := l.restoreWithLateMember(t, "master-2", "restore", pair, "--node", "master-0", "--yes")
	l.assertOperatorsRedeployed(t, inBackup)
	l.assertDataRestored(t, d)
	l.awaitLeases(t, began, "kube-node-lease", l.masters...)
	l.assertCordoned(t, "updating")
	l.assertOthersUntouched(t, others)
	assertContains(t, out, "master-2 started after the others", "updating: the machine-config operator is updating it", "etcd: latest revision",
		"console is unavailable; degraded (no route); at 4.16.0, not 4.17.8", "Restart OVN-Kubernetes")
	for _, master := range l.masters {
		if strays := l.strays(t, master); len(strays) > 0 {
			t.Errorf("%s has stray files in its data directory: %v", master, strays)
		}
	}
	kept, _ := filepath.Glob(l.path("master-0", "/var/lib/etcd-restore/data/*/old/revision.json"))
	clusterID := regexp.MustCompile(`"clusterId": ?\d+`).FindString
	if len(kept) == 0 || clusterID(oldRevisionFile) == "" || clusterID(readFile(t, kept[len(kept)-1])) != clusterID(oldRevisionFile) {
		t.Errorf("revision.json did not move with the old data: %v", kept)
	}
	l.kubectl(t, "delete", "node/updating", "clusteroperator/console")
}

// vendorPair writes a backup as cluster-backup.sh would, and opens it with the stock programs that Red Hat's script uses.
func (l *lab) vendorPair(t *testing.T, backup string) string {
	dir := t.TempDir()
	l.etcdRestore(t, "extract", backup, "--to", dir, "--format", "openshift", "--master", "master-1")
	archives, _ := filepath.Glob(dir + "/static_kuberesources_*.tar.gz")
	snapshots, _ := filepath.Glob(dir + "/snapshot_*.db")
	if len(archives) != 1 || len(snapshots) != 1 {
		t.Fatalf("extract wrote %v and %v", archives, snapshots)
	}
	l.must(t, "run", "etcdutl", "snapshot", "restore", snapshots[0], "--data-dir", t.TempDir()+"/data")
	unpacked := t.TempDir()
	check(t, exec.Command("tar", "-xzf", archives[0], "-C", unpacked, "static-pod-resources").Run())
	for _, component := range controlPlanePods {
		folder := component + "-pod-" + l.manifest(t, "master-1", component).Labels["revision"]
		if diff, err := exec.Command("diff", "-r", l.path("master-1", resourcesDir, folder), filepath.Join(unpacked, "static-pod-resources", folder)).CombinedOutput(); err != nil {
			t.Errorf("the archive differs from the master: %v\n%s", err, diff)
		}
	}
	return dir
}

// strandTheKubelets parks every manifest and returns four.
func (l *lab) strandTheKubelets(t *testing.T) {
	// Left to itself, a kubelet with no API takes minutes to stop and start these. Red Hat's manual restarts it too.
	l.onAll(t, `mkdir -p "$2"; mv "$1"/* "$2"; while ids=$(crictl ps -q); [ -n "$ids" ]; do crictl stop -t 0 $ids || :; done`, manifestDir, stoppedDir)
	l.onAll(t, `mv "$2"/*-pod.yaml "$1"; systemctl restart kubelet`, manifestDir, stoppedDir)
	before := l.operator(t, "etcd").Status.LatestAvailableRevision
	eventually(t, "a forced revision", func() error {
		_, err := l.tryKubectl(server("master-0"), "patch", "etcd", "cluster", "--type=merge", `-p={"spec":{"forceRedeploymentReason":"by hand"}}`)
		if o := l.operator(t, "etcd"); err == nil && o.nodesAt(0) == len(l.masters) {
			return fmt.Errorf("no installer has been started: %+v", o.Status)
		}
		return err
	})
	heartbeats := func() string {
		return l.kubectl(t, server("master-0"), "get", "leases", "-n", "kube-node-lease", "-o=jsonpath={.items[*].spec.renewTime}")
	}
	// A kubelet reports every 10 seconds, and a node takes less than that to install.
	last := heartbeats()
	time.Sleep(12 * time.Second)
	if now := heartbeats(); now != last {
		t.Errorf("the kubelets still report: %s, then %s", last, now)
	}
	if o := l.operator(t, "etcd"); o.Status.LatestAvailableRevision <= before || o.nodesAt(before+1) > 0 {
		t.Errorf("the rollout has not stalled with 0 nodes at the new revision: %+v", o.Status)
	}
}

// restoreWithLateMember holds one master's kubelet still until the other two have a quorum.
func (l *lab) restoreWithLateMember(t *testing.T, late string, args ...string) string {
	signal := func(name string) { l.must(t, "node", late, "sh", "-c", "kill -"+name+" $(pidof kubelet)") }
	code, log := l.during(t, "swap", args, func(*os.Process, <-chan struct{}) {
		signal("STOP")
		defer signal("CONT")
		eventually(t, "a quorum", func() error {
			_, err := l.tryEtcdctl("master-1", "get", "any")
			return err
		})
	})
	if code != 0 {
		t.Fatalf("the restore exited with %d", code)
	}
	return log
}

const encryptionConfig = "secrets/encryption-config/encryption-config"

// release is what tells one state of the API servers from another.
type release struct{ image, keys string }

func (l *lab) assertRelease(t *testing.T, want release) {
	t.Helper()
	for _, master := range l.masters {
		if got := l.release(t, master); got != want {
			t.Errorf("%s runs %s, want %s; its keys are the right ones: %t", master, got.image, want.image, got.keys == want.keys)
		}
	}
}

func (l *lab) release(t *testing.T, master string) release {
	return release{l.manifest(t, master, "kube-apiserver").Spec.Containers[0].Image, l.revisionFile(t, master, "kube-apiserver", encryptionConfig)}
}

// beforeAnUpgrade also rotates the encryption key. It kills the restore in mid-rollout, resumes it, and rolls it back.
func beforeAnUpgrade(t *testing.T, l *lab) {
	d := l.seed(t)
	old, inBackup, others := l.release(t, "master-0"), l.revisions(t), l.otherContainers(t)
	backup, bare := l.backup(t), l.plainSnapshot(t)
	l.diverge(t, d)
	l.upgradeAndRotate(t, old)
	l.awaitRollouts(t, inBackup)
	upgraded, afterUpgrade := l.release(t, "master-0"), l.revisions(t)
	if upgraded.image == old.image || upgraded.keys == old.keys {
		t.Fatal("the upgrade changed too little")
	}
	l.awaitAPI(t, l.masters...)
	l.kubectl(t, "create", "secret", "generic", "under-new-key", "--from-literal=a=b")
	if found := l.refused(t, []string{"restore", bare, "--node", "master-0", "--dry-run"}); !found.has(checks.KubernetesVersion, "before an upgrade") || !found.has(checks.EncryptionKeys, "") {
		t.Errorf("a bare snapshot from before the upgrade has the findings:%s", found)
	}

	restore := []string{"restore", backup, "--node", "master-0", "--yes"}
	_, log := l.during(t, "redeploy-kubeapiserver", restore, func(process *os.Process, _ <-chan struct{}) {
		eventually(t, "the rollout to begin", func() error {
			if o := l.operator(t, "kubeapiserver"); o.Status.LatestAvailableRevision == inBackup[1] {
				return fmt.Errorf("%+v", o.Status)
			}
			return nil
		})
		check(t, process.Kill())
	})
	assertContains(t, log, "there was a key rotation and an upgrade, so the backup's static pod resources are put back")
	l.etcdRestore(t, "resume", "--node", "master-1", "--yes")
	l.assertOperatorsRedeployed(t, inBackup)
	if now := l.revisions(t)[1]; now != inBackup[1]+1 {
		t.Errorf("the API servers went from revision %d to %d, so resume forced them again", inBackup[1], now)
	}
	l.assertDataRestored(t, d)
	l.assertRelease(t, old)

	d.revision = l.etcdctl(t, "master-0", "get", "any").Header.Revision
	l.etcdRestore(t, "rollback", "--node", "master-2", "--yes")
	l.assertOperatorsRedeployed(t, afterUpgrade)
	l.assertDataAsBefore(t, d, nil)
	l.assertRelease(t, upgraded)
	l.kubectl(t, "get", "secret", "under-new-key")
	l.assertOthersUntouched(t, others)
}

func (l *lab) upgradeAndRotate(t *testing.T, old release) {
	// No Secret can be read once its key is gone, so the new key comes first and the old one stays.
	newKey := fmt.Sprintf(`{"name":"rotated","secret":%q}`, base64.StdEncoding.EncodeToString([]byte("thirty-two bytes that are no key")))
	var config struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Resources  []struct {
			Resources []string         `json:"resources"`
			Providers []map[string]any `json:"providers"`
		} `json:"resources"`
	}
	check(t, yaml.Unmarshal([]byte(old.keys), &config))
	config.Resources[0].Providers = slices.Insert(config.Resources[0].Providers, 0, map[string]any{"aesgcm": json.RawMessage(`{"keys":[` + newKey + `]}`)})
	text, err := json.Marshal(config)
	check(t, err)
	l.kubectl(t, "patch", "secret", "encryption-config", "-n", "openshift-kube-apiserver", "--type=merge",
		fmt.Sprintf(`-p={"data":{"encryption-config":%q}}`, base64.StdEncoding.EncodeToString(text)))
	l.kubectl(t, "patch", "clusterversion", "version", "--subresource=status", "--type=merge", `-p={"status":{"desired":{"version":"4.17.9"}}}`)
}

// singleStrategy also has a data directory that is a mount point, and a kubelet that has lost its certificate.
func singleStrategy(t *testing.T, l *lab) {
	l.kubectl(t, "patch", "etcd", "cluster", "--type=merge", `-p={"spec":{"unsupportedConfigOverrides":{"ours":"stays"}}}`)
	d := l.seed(t)
	inBackup, others := l.revisions(t), l.otherContainers(t)
	backup := l.backup(t)
	l.diverge(t, d)
	l.must(t, "node", "master-1", "mount", "--bind", dataDir, dataDir)
	l.must(t, "node", "master-2", "sh", "-c", "rm /var/lib/kubelet/pki/kubelet-client-*")

	stall := l.exits(t, 5, "restore", backup, "--node", "master-1", "--strategy", "single", "--yes", "--kubelet-timeout", "5s", "--rollout-timeout", "20s")
	assertContains(t, stall, "virtual-ip on master-0, master-2", "run cleanup before Red Hat's restore scripts",
		"the kubelet on master-2 is not reporting: its certificate request", "the quorum guard is off")
	if overrides := l.operatorAt(t, "master-1", "etcd").Spec.UnsupportedConfigOverrides; len(overrides) != 2 {
		t.Errorf("the guard is not off: %v", overrides)
	}
	l.kubectl(t, server("master-1"), "create", "--validate=false", "--as=system:node:master-0", "--as-group=system:nodes", "-f",
		writeTemp(t, servingRequest(t, "wrong-address", "master-0", addresses["master-1"])))

	out := l.etcdRestore(t, "resume", "--node", "master-0", "--yes", "--approve-csrs")
	l.assertOperatorsRedeployed(t, inBackup)
	l.assertDataRestored(t, d)
	l.assertOthersUntouched(t, others)
	if overrides := l.operator(t, "etcd").Spec.UnsupportedConfigOverrides; !reflect.DeepEqual(overrides, map[string]any{"ours": "stays"}) {
		t.Errorf("the overrides are now %v", overrides)
	}
	assertContains(t, out.stdout, "Approved CSRs", addresses["master-1"]+" is not an address of the node")
	if approval := l.kubectl(t, "get", "csr", "wrong-address", "-o=jsonpath={.status.conditions}"); approval != "" {
		t.Errorf("a request for another node's address was answered: %s", approval)
	}
	if strays := l.strays(t, "master-1"); !slices.Equal(strays, []string{"etcd-restore"}) {
		t.Errorf("the mount point holds %v", strays)
	}
	l.etcdRestore(t, "cleanup", "--node", "master-0", "--yes")
	for _, master := range l.masters {
		if kept, _ := filepath.Glob(l.path(master, "/var/lib/etcd-restore/data/*")); len(kept)+len(l.strays(t, master)) > 0 {
			t.Errorf("cleanup left %v and %v on %s", kept, l.strays(t, master), master)
		}
	}
}
