//go:build lab

package lab

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// relaunchEtcd changes how a master's manifest starts etcd, and waits for the new container.
func (l *lab) relaunchEtcd(t *testing.T, master string, change func(c *corev1.Container, flags []string)) {
	t.Helper()
	file, old := l.path(master, manifestDir, "etcd.yaml"), l.containers(t, master)["etcd"]
	pod, _ := splitRevision(t, readFile(t, file))
	change(&pod.Spec.Containers[0], pod.Spec.Containers[0].Command[1:])
	text, err := yaml.Marshal(pod)
	check(t, err)
	draft := l.path(master, "/etc/kubernetes/edited")
	check(t, errors.Join(os.WriteFile(draft, text, 0o600), os.Rename(draft, file)))
	eventually(t, "etcd to be replaced on "+master, func() error {
		if now := l.containers(t, master)["etcd"]; now == old || now.id == "" {
			return errors.New("the old one is there")
		}
		return nil
	})
	l.awaitHealthy(t)
}

// Each member gets its settings in another way, and none from plain flags.
func TestEtcdWithoutFlags(t *testing.T) {
	if !*slowToo {
		t.Skip("make soak runs this")
	}
	l := startLab(t, kubeadm, 3, "3.6")
	l.relaunchEtcd(t, "master-0", func(c *corev1.Container, flags []string) {
		c.Command = []string{"/bin/sh", "-c", "DIR=" + dataDir + "\nexec etcd " + strings.ReplaceAll(strings.Join(flags, " \\\n"), dataDir, `"$DIR"`)}
	})
	l.relaunchEtcd(t, "master-1", func(c *corev1.Container, flags []string) {
		const file, certs = "/etc/kubernetes/pki/etcd/etcd.yaml", "/etc/kubernetes/pki/etcd/"
		var config strings.Builder
		for _, flag := range flags {
			if name, value, _ := strings.Cut(flag[2:], "="); strings.HasSuffix(name, "-urls") || strings.HasPrefix(name, "initial-") || name == "name" || name == "data-dir" {
				fmt.Fprintf(&config, "%s: %s\n", name, value)
			}
		}
		for side, key := range map[string]string{"client": "server", "peer": "peer"} {
			fmt.Fprintf(&config, "%s-transport-security: {client-cert-auth: true, cert-file: %[2]s.crt, key-file: %[2]s.key, trusted-ca-file: %sca.crt}\n", side, certs+key, certs)
		}
		check(t, os.WriteFile(l.path("master-1", file), []byte(config.String()), 0o600))
		c.Command = []string{"etcd", "--data-dir=/ignored", "--config-file", file}
	})
	l.relaunchEtcd(t, "master-2", func(c *corev1.Container, flags []string) {
		for _, flag := range flags {
			name, value, _ := strings.Cut(flag[2:], "=")
			c.Env = append(c.Env, corev1.EnvVar{Name: "ETCD_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")), Value: value})
		}
		c.Command = c.Command[:1]
	})

	d := l.seed(t)
	backup := l.backup(t)
	l.diverge(t, d)
	l.etcdRestore(t, "restore", backup, "--node", "master-1", "--yes")
	l.assertDataRestored(t, d)
	for i, master := range l.masters {
		l.etcdRestore(t, "replace-member", master, "--node", l.masters[(i+1)%3], "--yes")
		if len(l.etcdctl(t, master, "get", d.keptKey()).Kvs) != 1 {
			t.Errorf("%s lacks the cluster's data", master)
		}
	}
	l.assertMembers(t)
}
