package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Where kubeadm configures the kubelet.
const (
	KubeletConfig   = "/var/lib/kubelet/config.yaml"
	KubeletFlags    = "/var/lib/kubelet/kubeadm-flags.env"
	KubeletInstance = "/var/lib/kubelet/instance-config.yaml"
	// OpenShift has the kubelet's configuration at this path.
	kubeletKubeconfig = "/etc/kubernetes/kubelet.conf"
	kubesprayConfig   = "/etc/kubernetes/kubelet-config.yaml"
	kubeletUnit       = "kubelet.service"
)

// KubeletFiles are the usual files that set the kubelet's manifest folder and container runtime.
var KubeletFiles = []string{KubeletConfig, KubeletInstance, KubeletFlags, kubesprayConfig}

// usualKubeletFlags are the environment files of the kubelet's packages, in the order in which their flags apply.
var usualKubeletFlags = []string{KubeletFlags, "/etc/default/kubelet", "/etc/sysconfig/kubelet"}

// kubeletPaths are read in advance, since they are all that most kubelets need.
var kubeletPaths = slices.Concat(units.Paths(kubeletUnit), KubeletFiles, usualKubeletFlags, []string{kubeletKubeconfig, "/etc/kubernetes/kubelet.env"})

// ParkingDir holds the manifests that a run has taken away.
const ParkingDir = engine.StateDir + "/parked"

// KubeletSettings are those that the kubelet starts with.
type KubeletSettings struct {
	// Installed is true if the host has the kubelet's unit.
	Installed                    bool
	ManifestDir, RuntimeEndpoint string
	// Kubeconfig is "" for a kubelet that has none. NodeName and NodeIP are "" unless a flag sets them.
	Kubeconfig, NodeName, NodeIP string
	// Thresholds are the amounts of free disk space below which the kubelet deletes unused images.
	Thresholds Thresholds
	// Unread says why the unit's command cannot be followed, if that leaves only the usual files to go by.
	Unread error
	// Err says why parking a manifest may not stop its pod, or putting it back may not start it.
	Err error
}

// kubeletConfig has the fields of a KubeletConfiguration that a run depends on.
type kubeletConfig struct {
	StaticPodPath, StaticPodURL, ContainerRuntimeEndpoint string
	ImageGCHighThresholdPercent                           int
	EvictionHard, EvictionSoft                            map[string]string
}

// treeSource reads a master's files from memory.
type treeSource struct{ hostfiles.Tree }

func (t treeSource) ReadFiles(_ context.Context, depth int, paths ...string) ([]nodes.File, error) {
	return t.Read(depth, paths...), nil
}

// ManifestDirIn returns the folder of static pods that a master's files give its kubelet.
func ManifestDirIn(tree hostfiles.Tree) string {
	settings, _ := readKubelet(context.Background(), &units.Reader{From: treeSource{tree}}) // Memory can always be read.
	return settings.ManifestDir
}

// readKubelet keeps the kubelet's own order: its flags override its folder of drop-ins, and those its configuration file.
func readKubelet(ctx context.Context, reader *units.Reader) (KubeletSettings, error) {
	if err := reader.Read(ctx, kubeletPaths...); err != nil {
		return KubeletSettings{}, err
	}
	unit, err := reader.Load(ctx, kubeletUnit, "kubelet")
	if err != nil {
		return KubeletSettings{}, err
	}
	flags := unit.Flags()
	files, dropIns := []string{unit.HostPath(flags["config"])}, unit.HostPath(flags["config-dir"])
	// A pod's view of the host and a backup both lack the unit that a package installs.
	isAssumed := !unit.Starts() || unit.Err != nil
	if isAssumed {
		flags = assumedKubeletFlags(reader)
		maps.Copy(flags, unit.Flags()) // A wrapper most likely passes them on.
		files, dropIns = []string{kubeletKubeconfig, KubeletInstance, KubeletConfig, kubesprayConfig, flags["config"]}, flags["config-dir"]
	}
	more, err := reader.ReadBelow(ctx, dropIns)
	if err = cmp.Or(err, reader.Read(ctx, files...)); err != nil {
		return KubeletSettings{}, err
	}
	config, isComplete := mergeKubeletConfig(reader, append(files, more...))
	config.override(flags)
	if err := reader.Read(ctx, unit.HostPath(flags["kubeconfig"])); err != nil {
		return KubeletSettings{}, err
	}
	settings := KubeletSettings{
		Installed: unit.Exists(), ManifestDir: path.Clean(cmp.Or(config.StaticPodPath, "/etc/kubernetes/manifests")), RuntimeEndpoint: config.ContainerRuntimeEndpoint,
		Kubeconfig: unit.HostPath(flags["kubeconfig"]), NodeName: strings.ToLower(flags["hostname-override"]), NodeIP: cmp.Or(SplitList(flags["node-ip"])...),
		Thresholds: config.thresholds(),
	}
	if visible := unit.Flags(); unit.Exists() && isAssumed && visible["config"]+visible["pod-manifest-path"] == "" {
		settings.Unread = fmt.Errorf("%s %w", kubeletUnit, cmp.Or(unit.Err, fmt.Errorf("starts %s, and not the kubelet itself", unit.Through)))
	}
	switch {
	case config.StaticPodURL != "":
		settings.Err = errors.New("the kubelet also takes static pods from a URL, which could bring a parked pod back; remove staticPodURL or --manifest-url from its settings, and restart it")
	case config.StaticPodPath == "" && isComplete && !isAssumed:
		settings.Err = fmt.Errorf("the settings of %s name no folder of static pods, so the kubelet would not start the pods again; set staticPodPath", kubeletUnit)
	}
	return settings, nil
}

// assumedKubeletFlags are those that the packages' unit would pass.
func assumedKubeletFlags(reader *units.Reader) map[string]string {
	words := []string{"--kubeconfig=" + kubeletKubeconfig}
	for _, file := range usualKubeletFlags {
		variables := units.ParseEnvironment(reader.File(file))
		words = append(words, strings.Fields(variables["KUBELET_KUBEADM_ARGS"]+" "+variables["KUBELET_EXTRA_ARGS"])...)
	}
	return launch.Resolve("kubelet", launch.Command{Words: words}).Flags()
}

// mergeKubeletConfig skips a file that is missing or does not parse. A kubelet that is running has read it earlier.
func mergeKubeletConfig(reader *units.Reader, files []string) (config kubeletConfig, isComplete bool) {
	isComplete = true
	for _, file := range slices.DeleteFunc(files, func(name string) bool { return name == "" }) {
		if reader.File(file) == nil || yaml.Unmarshal(reader.File(file), &config) != nil {
			isComplete = false
		}
		if config.StaticPodPath != "" && !path.IsAbs(config.StaticPodPath) {
			config.StaticPodPath = path.Join(path.Dir(file), config.StaticPodPath)
		}
	}
	return config, isComplete
}

func (c *kubeletConfig) override(flags map[string]string) {
	c.StaticPodPath = cmp.Or(flags["pod-manifest-path"], c.StaticPodPath)
	c.StaticPodURL = cmp.Or(flags["manifest-url"], c.StaticPodURL)
	c.ContainerRuntimeEndpoint = cmp.Or(flags["container-runtime-endpoint"], c.ContainerRuntimeEndpoint)
	if percent, err := strconv.Atoi(flags["image-gc-high-threshold"]); err == nil {
		c.ImageGCHighThresholdPercent = percent
	}
	for flag, signals := range map[string]*map[string]string{"eviction-hard": &c.EvictionHard, "eviction-soft": &c.EvictionSoft} {
		if list, isGiven := flags[flag]; isGiven {
			*signals = map[string]string{}
			for _, entry := range SplitList(list) {
				signal, amount, _ := strings.Cut(entry, "<")
				(*signals)[signal] = amount
			}
		}
	}
}

// readRestartRisk leaves RestartRisk empty if it cannot tell. systemctl restart succeeds even if the kubelet then exits,
// and without a kubelet no pod can be started, for a rollback either.
func (m *Master) readRestartRisk(ctx context.Context) {
	node := m.Kubelet.Node
	out, _ := node.Run(ctx, nodes.Command{Script: scripts.Call("print_restart_risk"), Args: []string{node.Path("/")}, ReadOnly: true})
	m.RestartRisk = strings.TrimSpace(string(out))
}

// KubeletsSharedAddress is the HOST:PORT of the kubelet's API. It is "" if that is the master's own API server, or if the master has none.
func (m *Master) KubeletsSharedAddress() string {
	address := HostPort(m.KubeletServer)
	if m.APIURL == "" || m.KubeletServer == "" || address == HostPort(m.APIURL) {
		return ""
	}
	// A port of this machine refuses by itself while nothing listens.
	host, port, _ := net.SplitHostPort(address)
	if (host == "localhost" || net.ParseIP(host).IsLoopback()) && strings.HasSuffix(HostPort(m.APIURL), ":"+port) {
		return ""
	}
	return address
}
