package openshift

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// host is what only an OpenShift master has.
type host struct {
	env ocp.Env
	// resources are the revisions that the master's pods mount.
	resources ocp.Resources
}

// hostOf returns nil for a machine that is not a master of a supported topology.
func hostOf(m *cluster.Master) *host {
	h, _ := m.Detail.(*host)
	return h
}

// Files that identify a topology.
const (
	hostedProxy    = ocp.ManifestDir + "/kube-apiserver-proxy.yaml"
	pacemakersEtcd = ocp.ResourcesDir + "/etcd-certs/configmaps/external-etcd-pod/pod.yaml"
)

// Signs implements cluster.Detector.
func (Platform) Signs() []string { return []string{ocp.EnvFile, hostedProxy, pacemakersEtcd} }

// Detect implements cluster.Detector. etcd's flags are inside a script, so the layout comes from etcd.env.
func (Platform) Detect(ctx context.Context, m *cluster.Master, files cluster.Files) error {
	switch etcd, hasEtcd := m.Pods[staticpods.Etcd]; {
	case files[pacemakersEtcd] != nil:
		m.LayoutErr = unsupported(ocp.TwoNodeFencing)
		return nil
	case files[hostedProxy] != nil && !hasEtcd:
		m.LayoutErr = unsupported(ocp.Hosted)
		return nil
	case files[ocp.EnvFile] == nil && etcd.Namespace != ocp.OperandOf(staticpods.Etcd).Namespace():
		return cluster.ErrNotMine
	}
	env, err := ocp.ParseEnv(files[ocp.EnvFile])
	m.Detail = &host{env: env, resources: ocp.Resources{}}
	m.StandIns = map[staticpods.Component]cluster.StandIn{}
	defer func() { m.Conventions = conventionsOf(m) }()
	if err != nil {
		if files[ocp.EnvFile] == nil {
			err = errors.New("the file is missing")
		}
		m.LayoutErr = fmt.Errorf("%s: %w", ocp.EnvFile, err)
		return nil
	}
	m.Name, m.Kubelet.NodeName = env.Self.Name, env.Self.Name
	if err := findStandIns(ctx, m); err != nil {
		return err
	}
	if err := readResources(ctx, m); err != nil {
		return err
	}
	m.Layout, m.LayoutErr = readLayout(env, m.Pods)
	return readCredentials(ctx, m, files)
}

func unsupported(topology string) error {
	problem, hint := ocp.Unsupported(topology)
	return cluster.UnsupportedError{Problem: problem, Hint: hint}
}

func conventionsOf(m *cluster.Master) cluster.Conventions {
	c := cluster.Conventions{
		WaitsToBeAdded: true, UsesEveryMember: true,
		// A member that starts after the others have a quorum archives its data, and fetches it again.
		StartTogether: true,
		// A restarted kubelet first asks the API about its volumes. Then etcd's pod waits a minute for the sockets of the
		// killed etcd to close, and the API server's does likewise, before a readiness check that can take another.
		StartWaits: 4 * time.Minute,
		// etcd exits to archive its data, and until a sidecar has written revision.json.
		EtcdExits: 2,
		// An arbiter runs only etcd.
		OnlyEtcd:   len(m.Pods) == 1 || m.LayoutErr != nil,
		MemberFile: "etcd.env", BootstrapMember: ocp.BootstrapMember,
		ConfigPaths: configPaths(m), OtherEtcd: otherEtcd(m), Advice: advice,
	}
	for _, component := range []staticpods.Component{staticpods.ControllerManager, staticpods.Scheduler} {
		// Early releases use a ConfigMap for leader election, so the Lease is optional. The operators have just seen these
		// pods ready when a run looks for the Leases.
		namespace, name, _ := strings.Cut(ocp.OperandOf(component).LeaderLease, "/")
		c.LeaderLeases = append(c.LeaderLeases, cluster.Lease{Namespace: namespace, Name: name, Optional: true})
	}
	return c
}

func readLayout(env ocp.Env, pods map[staticpods.Component]staticpods.Manifest) (cluster.Layout, error) {
	l := cluster.Layout{PeerURLs: []string{env.Self.PeerURL()}, ClientURL: env.Self.ClientURL(), Quota: env.Quota}
	for _, member := range env.Members {
		l.InitialCluster = append(l.InitialCluster, snapshot.Member{Name: member.Name, PeerURLs: []string{member.PeerURL()}})
	}
	if _, ok := pods[staticpods.APIServer]; ok {
		l.APIURL = env.Self.APIURL()
	}
	pod, ok := pods[staticpods.Etcd]
	if l.DataDir = pod.HostPath(env.DataDir); !ok {
		return l, fmt.Errorf("%w of its own, in %s or in any revision", cluster.ErrNoEtcd, ocp.ManifestDir)
	} else if l.DataDir == "" {
		return l, fmt.Errorf("%s does not mount %s from the host, so etcd would not see restored data", pod.File, env.DataDir)
	}
	return l, nil
}

// findStandIns finds copies of the manifests that a manual or failed restore has removed or replaced. It changes only the facts.
func findStandIns(ctx context.Context, m *cluster.Master) error {
	node := m.Kubelet.Node
	usable := func(pod staticpods.Manifest) bool {
		revision, ok := ocp.RevisionOf(pod)
		return ok && revision.FitsNode(m.Name)
	}
	var copies []nodes.File
	var err error
	if slices.ContainsFunc(staticpods.Components(), func(c staticpods.Component) bool { return !usable(m.Pods[c]) }) {
		if copies, err = manifestCopies(ctx, node); err != nil {
			return err
		}
	}
	// The manifests that Red Hat's script moved away may be from a restore long ago, so they are the last choice.
	stopped, err := node.ReadFiles(ctx, 1, ocp.StoppedDir)
	for _, file := range slices.Concat(copies, stopped) {
		pod, parseErr := staticpods.Parse(path.Base(file.Path), file.Data)
		found, present := m.Pods[pod.Component]
		switch {
		case parseErr != nil:
		case pod.Component == "":
			// The start-up monitor runs only during a rollout, and would put an old API server back if it were started now.
			if path.Dir(file.Path) == ocp.StoppedDir && !strings.HasSuffix(pod.Name, "-startup-monitor") && !slices.ContainsFunc(m.Others, pod.SamePod) {
				m.Stopped = append(m.Stopped, file.Path)
			}
		case usable(pod) && !usable(found):
			if pod.Parked = !present || found.Parked; present {
				pod.File = found.File
			}
			m.Pods[pod.Component], m.StandIns[pod.Component] = pod, cluster.StandIn{From: file.Path, Replaces: found.Text()}
		}
	}
	if !usable(m.Pods[staticpods.Etcd]) {
		delete(m.Pods, staticpods.Etcd)
	}
	return err
}

// manifestCopies returns the manifests in the revisions' folders, newest first. Revision numbers are used again after a
// restore, so the time of a copy says more than its number. It needs no shell, which the CronJob's image lacks.
func manifestCopies(ctx context.Context, node *nodes.Node) ([]nodes.File, error) {
	files, err := node.ReadFiles(ctx, 2, ocp.ResourcesDir)
	files = slices.DeleteFunc(files, func(file nodes.File) bool {
		isCopy, _ := path.Match(ocp.ResourcesDir+"/*-pod-*/*-pod.yaml", file.Path)
		return !isCopy
	})
	slices.SortStableFunc(files, func(a, b nodes.File) int { return b.Modified.Compare(a.Modified) })
	return files, err
}

func readResources(ctx context.Context, m *cluster.Master) error {
	var folders []string
	for _, pod := range m.ControlPlane() {
		if revision, ok := ocp.RevisionOf(pod); ok {
			hostOf(m).resources[pod.Component] = revision
			folders = append(folders, path.Join(ocp.ResourcesDir, revision.Folder()))
		}
	}
	files, err := readTree(ctx, m, ocp.ResourcesDir, folders...)
	for component, revision := range hostOf(m).resources {
		revision.Files = files.Under(revision.Folder())
		hostOf(m).resources[component] = revision
	}
	return err
}

// readTree reads folders of static pod resources, and names their files relative to root.
func readTree(ctx context.Context, m *cluster.Master, root string, folders ...string) (ocp.Files, error) {
	const depth = 6 // static-pod-resources/REVISION/secrets/NAME/KEY, and one to spare
	read, err := m.Kubelet.Node.ReadFiles(ctx, depth, folders...)
	files := ocp.Files{}
	for _, file := range read {
		if file.Size <= nodes.MaxFileSize { // No ConfigMap or Secret is larger.
			files[strings.TrimPrefix(file.Path, root+"/")] = ocp.File{Data: file.Data, Mode: file.Mode}
		}
	}
	return files, err
}

// configPaths leaves out what the other static pods mount, which the machine-config operator owns.
func configPaths(m *cluster.Master) []string {
	paths := []string{ocp.ManifestDir, cluster.ParkingDir, kubeletConfig, kubeletKubeconfig, path.Dir(kubeletCertificate)}
	for _, folder := range hostOf(m).resources.Folders() {
		paths = append(paths, path.Join(ocp.ResourcesDir, folder))
	}
	for _, operand := range ocp.Operands() {
		paths = append(paths, operand.CertsDir())
	}
	return paths
}

// otherEtcd is needed since the API server takes its flags from a file of its revision.
func otherEtcd(m *cluster.Master) kube.OtherEtcd {
	revision := hostOf(m).resources[staticpods.APIServer]
	var config struct{ APIServerArguments map[string][]string }
	_ = yaml.Unmarshal(revision.Files["configmaps/config/config.yaml"].Data, &config) // The checks report a revision that lacks its files.
	overrides := strings.Join(config.APIServerArguments["etcd-servers-overrides"], ",")
	return kube.ParseOverrides(revision.EtcdServers(), cluster.SplitList(overrides))
}
