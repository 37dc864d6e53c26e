package openshift

import (
	"crypto/x509"
	"encoding/pem"
	"maps"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

var putItBack = outcome.Hintf("put the file back; the extract command writes out a backup's copy")

var advice = cluster.Advice{
	Renew:          outcome.Hintf("first follow Red Hat's procedure for recovering from expired certificates"),
	RenewEarly:     outcome.Hintf("see why the operator has not renewed the certificate: %s", outcome.Command("oc get clusteroperator etcd")),
	Reissue:        outcome.Hintf("give the master its old address back, or leave it out with --without"),
	Manifest:       putItBack,
	Admin:          putItBack,
	AdminFile:      "localhost-recovery.kubeconfig",
	EtcdClient:     outcome.Hintf("make the operator roll out a new revision: %s", outcome.Command(`oc patch kubeapiserver cluster --type merge -p '{"spec":{"forceRedeploymentReason":"etcd-client"}}'`)),
	KubeletClient:  outcome.Hintf("on that master, delete /var/lib/kubelet/pki/*.pem and restart the kubelet; then approve its certificate request: %s", outcome.Command("oc get csr")),
	FixedAddress:   "on OpenShift only the operators can make the certificates and manifests for a new address",
	ReplaceMachine: replaceMachine,
	Etcdctl:        "sudo crictl exec $(sudo crictl ps -q --name '^etcdctl$') env -u ETCDCTL_ENDPOINTS etcdctl",
	Join: func(*cluster.Master, string, snapshot.Member) []outcome.Hint {
		return []outcome.Hint{{Text: replaceMachine}}
	},
}

const replaceMachine = "replace the machine as OpenShift's manual describes"

// checkLeftovers reports what an earlier attempt has left on OpenShift masters, and what this run will leave.
func checkLeftovers(facts *cluster.Facts, f *checks.Findings) {
	for _, m := range facts.Masters {
		if hostOf(m) == nil || m.LayoutErr != nil {
			continue
		}
		f.StoppedPods(m)
		for _, component := range slices.Sorted(maps.Keys(m.StandIns)) {
			standIn, problem := m.StandIns[component], "is missing"
			if standIn.Replaces != nil {
				problem = "is not this master's normal one"
			}
			f.Warn(checks.Manifests, m.Name, "the %s manifest %s, so %s is used instead", component, problem, standIn.From)
		}
		if m.Disk.OwnMount {
			f.Warn(checks.DataDir, m.Name, "%s", mountPointAdvice(m.DataDir))
		}
	}
}

// mountPointAdvice is for an OpenShift master whose old data cannot be kept beside its data directory.
func mountPointAdvice(dataDir string) string {
	return dataDir + " is a mount point, so the old data is kept inside it; run cleanup before Red Hat's restore scripts, which fail on unknown files there; " +
		"if cleanup refuses, move " + path.Join(dataDir, "etcd-restore") + " elsewhere"
}

// checkVirtualIP warns of the masters that keep their keepalived and will have no API server for a while.
func checkVirtualIP(facts *cluster.Facts, recovery string, f *checks.Findings) {
	for _, m := range facts.Masters {
		if m.Name != recovery && slices.ContainsFunc(m.Others, func(pod staticpods.Manifest) bool { return pod.Name == "keepalived" }) {
			f.Warn(checks.VirtualIP, m.Name, "keepalived runs there with no API server until its operator installs one; if it holds the virtual IP and the kubelets stop reporting, "+
				"move keepalived.yaml out of %s there until the restore is done", ocp.ManifestDir)
		}
	}
}

const useCompleteBackup = "use a backup that has its static pod resources: one taken with --node, or a cluster-backup.sh snapshot with its static_kuberesources file beside it"

// checkRunnable checks that a master's etcd and API server can run on the data.
func (e *extension) checkRunnable(m *cluster.Master, data checks.Backup, f *checks.Findings) {
	// If etcd's revision is put back too, that etcd wrote the data, so its version needs no check.
	if _, putBack := e.putBack[m.Name][staticpods.Etcd]; !putBack {
		f.EtcdVersion(m, data)
	}
	e.checkAPIServer(m, data, f)
}

// checkAPIServer judges the API server that will start: the master's own, or the one that is put back.
func (e *extension) checkAPIServer(m *cluster.Master, b checks.Backup, f *checks.Findings) {
	api, hasAPI := hostOf(m).resources[staticpods.APIServer]
	if !hasAPI {
		return
	}
	keyring, unread := m.Keyring, m.KeyringErr
	earlier, putBack := e.putBack[m.Name][staticpods.APIServer]
	if putBack {
		api = earlier
		keyring, unread = kube.ParseKeyring(api.Files[ocp.EncryptionConfig].Data)
	}
	for component, revision := range hostOf(m).resources {
		if _, replaced := e.putBack[m.Name][component]; !replaced && len(revision.Files) == 0 {
			f.Fault(checks.Resources, m.Name, outcome.Hintf("put the folder back; the extract command writes out a backup's copy"), "%s mounts %s, which is missing or empty",
				revision.Manifest.File, path.Join(ocp.ResourcesDir, revision.Folder()))
		}
	}
	f.Keys(m.Name, keyring, unread, b.Samples, func(error) outcome.Hint { return outcome.Hintf(useCompleteBackup) })
	checkEtcdClient(m, api, f)
	if e.hasResources {
		return
	}
	if len(b.APIServerImages) > 0 && !slices.Contains(b.APIServerImages, api.Manifest.Image()) {
		f.Fault(checks.KubernetesVersion, m.Name, outcome.Hintf(useCompleteBackup), "the data is from before an upgrade, and comes with no static pod resources to put back")
	}
	for _, key := range keyring.Writes {
		if !slices.Contains(kube.KeyNames(b.Samples), key) {
			f.Fault(checks.EncryptionKeys, m.Name, outcome.Hintf(useCompleteBackup), "the API server encrypts with %s, which the data does not use; its operator would drop that key, and all that is written with it", key)
			break
		}
	}
}

// checkEtcdClient matters most for a revision that is put back: etcd's CA may have been replaced since.
func checkEtcdClient(m *cluster.Master, api ocp.Revision, f *checks.Findings) {
	block, _ := pem.Decode(api.Files[ocp.EtcdClientCert].Data)
	if block == nil || m.Peer.TLS == nil {
		return
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err == nil {
		_, err = certificate.Verify(x509.VerifyOptions{Roots: m.Etcd.TLS.RootCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	}
	if err != nil {
		f.Fault(checks.Certificates, m.Name, outcome.Hintf("use a later backup"), "etcd would not accept the API server's certificate, %s: %v", path.Join(api.Folder(), ocp.EtcdClientCert), err)
	}
}
