package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

func kubeletOf(t *testing.T, texts map[string]string) KubeletSettings {
	t.Helper()
	var files []nodes.File
	for name, text := range texts {
		files = append(files, nodes.File{Path: name, Data: []byte(text)})
	}
	settings, err := readKubelet(t.Context(), &units.Reader{From: treeSource{hostfiles.NewTree(files, hostfiles.Layout{})}})
	if err != nil {
		t.Fatal(err)
	}
	return settings
}

func TestTheKubeletsOwnOrderOfSettings(t *testing.T) {
	for flags, want := range map[string]string{
		"--config=/k/config.yaml":                                             "/k/pods unix:///config.sock 15000 <nil>",
		"--config /k/config.yaml --config-dir=/k/d":                           "/last unix:///config.sock 15000 <nil>",
		"--config=/k/config.yaml --config-dir=/k/d --pod-manifest-path=/flag": "/flag unix:///config.sock 15000 <nil>",
		"--config=/k/config.yaml --container-runtime-endpoint=unix:///flag.sock --eviction-hard=nodefs.available<40%": "/k/pods unix:///flag.sock 40000 <nil>",
		"--config=/gone.yaml": "/etc/kubernetes/manifests  15000 <nil>",
		"--v=2":               "name no folder of static pods",
		"--config=/k/config.yaml --manifest-url=http://pods": "from a URL",
	} {
		s := kubeletOf(t, map[string]string{
			"/usr/lib/systemd/system/kubelet.service":      "[Service]\nExecStart=/usr/bin/kubelet --config=" + KubeletConfig,
			"/etc/systemd/system/kubelet.service.d/a.conf": "[Service]\nEnvironmentFile=/k/env\nExecStart=\nExecStart=/usr/bin/kubelet $FLAGS",
			"/k/env":         "FLAGS=" + flags,
			"/k/config.yaml": "{staticPodPath: pods, containerRuntimeEndpoint: 'unix:///config.sock'}",
			"/k/d/1.conf":    "staticPodPath: /first", "/k/d/2/a.conf": "staticPodPath: /last", "/k/d/3.conf.bak": "staticPodPath: /ignored",
			KubeletConfig: "staticPodPath: /stale",
		})
		if got := fmt.Sprint(s.ManifestDir, " ", s.RuntimeEndpoint, " ", s.Thresholds.Highest(100_000), " ", s.Err); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", flags, got, want)
		}
	}
}

func TestAKubeletWhoseUnitCannotBeSeenHasThePackagesFlags(t *testing.T) {
	s := kubeletOf(t, map[string]string{
		KubeletConfig: "staticPodPath: /configured", KubeletFlags: `KUBELET_KUBEADM_ARGS="--container-runtime-endpoint=unix:///a --node-ip=10.0.0.1,fd00::1"`,
		"/etc/default/kubelet": "KUBELET_EXTRA_ARGS=--container-runtime-endpoint unix:///b",
	})
	if got := fmt.Sprint(s.ManifestDir, " ", s.RuntimeEndpoint, " ", s.NodeIP, " ", s.Err); got != "/configured unix:///b 10.0.0.1 <nil>" {
		t.Errorf("got %s", got)
	}
}

func TestAKubeletBehindAWrapper(t *testing.T) {
	for flags, want := range map[string]string{
		"--config=/k/config.yaml": "/k/pods <nil>",
		"":                        "/usual kubelet.service starts /opt/start-node, and not the kubelet itself",
	} {
		s := kubeletOf(t, map[string]string{
			"/etc/systemd/system/kubelet.service": "[Service]\nExecStart=/opt/start-node " + flags,
			"/k/config.yaml":                      "staticPodPath: /k/pods", KubeletConfig: "staticPodPath: /usual",
		})
		if got := fmt.Sprint(s.ManifestDir, " ", s.Unread); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestServingOf(t *testing.T) {
	api := map[string]string{"etcd-servers": "https://127.0.0.1:2379,https://10.0.0.2:2379", "etcd-servers-overrides": "/events#https://10.0.0.9:2383;https://10.0.0.1:2383"}
	for _, c := range []struct {
		advertises, listens string
		sameMachine         bool
		want                Serving
	}{
		{"https://10.0.0.1:2379", "https://0.0.0.0:2379", true, ServesMain},
		{"https://10.0.0.1:2379", "https://0.0.0.0:2379", false, ServesNothing},
		{"https://10.0.0.2:2379", "", false, ServesMain},
		{"https://10.0.0.21:2379", "", true, ServesNothing},
		{"https://10.0.0.1:2383", "https://127.0.0.1:2383", true, ServesOverrides},
		{"", "", true, ServesNothing},
	} {
		if got := ServingOf(api, map[string]string{"advertise-client-urls": c.advertises, "listen-client-urls": c.listens}, c.sameMachine); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
