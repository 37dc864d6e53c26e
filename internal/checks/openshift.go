package checks

import (
	"crypto/x509"
	"encoding/pem"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Topology refuses the kinds of OpenShift whose etcd is no static pod.
func (f *Findings) Topology(node, topology string) {
	if problem, hint := ocp.Unsupported(topology); problem != "" && !slices.Contains(f.Faults(), Topology) {
		f.Fault(Topology, node, hint, "%s", problem)
	}
}

// Leftovers reports what an earlier attempt has left on OpenShift masters, and what this run will leave.
func (f *Findings) Leftovers(facts *cluster.Facts) {
	for _, m := range facts.Masters {
		if m.OpenShift == nil || m.LayoutErr != nil {
			continue
		}
		f.stoppedPods(m)
		for _, component := range slices.Sorted(maps.Keys(m.OpenShift.StandIns)) {
			standIn, problem := m.OpenShift.StandIns[component], "is missing"
			if standIn.Replaces != nil {
				problem = "is not this master's normal one"
			}
			f.Warn(Manifests, m.Name, "the %s manifest %s, so %s takes its place", component, problem, standIn.From)
		}
		if m.Disk.OwnMount {
			f.Warn(DataDir, m.Name, "%s", MountPointAdvice(m.DataDir))
		}
	}
}

func (f *Findings) stoppedPods(m *cluster.Master) {
	if stopped := m.OpenShift.Stopped; len(stopped) > 0 {
		var names []string
		for _, file := range stopped {
			names = append(names, path.Base(file))
		}
		f.Fault(StoppedPods, m.Name, "put them back there with: sudo mv "+shell.Quote(stopped...)+" "+ocp.ManifestDir,
			"%s were stopped and never returned; without the network's pods, no kubelet reaches the API", strings.Join(names, ", "))
	}
}

// MountPointAdvice is for an OpenShift master whose old data cannot be kept beside its data directory.
func MountPointAdvice(dataDir string) string {
	return dataDir + " is a mount point, so the old data is kept inside it; run cleanup before the vendor's restore scripts, which stop at stray files there; " +
		"if cleanup refuses, move " + path.Join(dataDir, "etcd-restore") + " elsewhere"
}

// VirtualIP warns of the masters that keep their keepalived and will have no API server for a while.
func (f *Findings) VirtualIP(facts *cluster.Facts, recovery string) {
	for _, m := range facts.Masters {
		if m.Name != recovery && slices.ContainsFunc(m.Others, func(pod staticpods.Manifest) bool { return pod.Name == "keepalived" }) {
			f.Warn(VirtualIP, m.Name, "keepalived runs there with no API server until its operator installs one; if it holds the virtual IP and the kubelets fall silent, "+
				"move keepalived.yaml out of %s there until the restore is done", ocp.ManifestDir)
		}
	}
}

const useWholeBackup = "use a backup that has its static pod resources: one taken with --node, or the vendor's snapshot with its static_kuberesources file beside it"

// runnableOnOpenShift judges the API server that will start: the master's own, or the one that is put back.
func (f *Findings) runnableOnOpenShift(m *cluster.Master, b Backup) {
	api, hasAPI := m.OpenShift.Resources[staticpods.APIServer]
	if !hasAPI {
		return
	}
	keyring, unread := m.Keyring, m.KeyringErr
	earlier, putBack := b.PutBack[m.Name][staticpods.APIServer]
	if putBack {
		api = earlier
		keyring, unread = kube.ParseKeyring(api.Files[ocp.EncryptionConfig].Data)
	}
	for component, revision := range m.OpenShift.Resources {
		if _, replaced := b.PutBack[m.Name][component]; !replaced && len(revision.Files) == 0 {
			f.Fault(Resources, m.Name, "put it back; extract writes out a backup's copy", "%s mounts %s, which is missing or empty",
				revision.Manifest.File, path.Join(ocp.ResourcesDir, revision.Folder()))
		}
	}
	f.keys(m.Name, keyring, unread, b.Sealed, useWholeBackup)
	f.etcdClient(m, api)
	if b.HasResources {
		return
	}
	if len(b.APIServerImages) > 0 && !slices.Contains(b.APIServerImages, api.Manifest.Image()) {
		f.Fault(KubernetesVersion, m.Name, useWholeBackup, "the data is from before an upgrade, and comes with no static pod resources to put back")
	}
	for _, key := range keyring.Writes {
		if !slices.ContainsFunc(b.Sealed, func(s kube.Sealed) bool { return s.KeyName() == key }) {
			f.Fault(EncryptionKeys, m.Name, useWholeBackup, "the API server encrypts with %s, which the data does not use; its operator would drop that key, and all that is written with it", key)
			break
		}
	}
}

// etcdClient matters most for a revision that is put back: etcd's authority may have been replaced since.
func (f *Findings) etcdClient(m *cluster.Master, api ocp.Revision) {
	block, _ := pem.Decode(api.Files[ocp.EtcdClientCert].Data)
	if block == nil || m.Peer.TLS == nil {
		return
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err == nil {
		_, err = certificate.Verify(x509.VerifyOptions{Roots: m.Etcd.TLS.RootCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}})
	}
	if err != nil {
		f.Fault(Certificates, m.Name, "use a later backup", "etcd would not accept the API server's certificate, %s: %v", path.Join(api.Folder(), ocp.EtcdClientCert), err)
	}
}
