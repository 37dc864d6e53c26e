//go:build lab

package lab

import (
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

const bucketAddress = "10.1.10.200"

// deploy applies the shipped manifests as the manual says, with more lines in the kustomization. The flags open what they store.
func (l *lab) deploy(t *testing.T, more string) (store string, flags []string) {
	store = "s3://backups/lab?use_path_style=true&endpoint=http://" + bucketAddress + ":8333"
	l.startS3(t)
	archive := filepath.Join(t.TempDir(), "image.tar")
	if out, err := exec.Command("make", "-C", "../..", "image", "VERSION=lab", "IMAGE_ARCHIVE="+archive).CombinedOutput(); err != nil {
		t.Fatalf("make image: %v\n%s", err, out)
	}
	for _, master := range l.masters {
		check(t, os.WriteFile(l.path(master, "/tmp/image.tar"), []byte(readFile(t, archive)), 0o600))
	}
	l.onAll(t, "ctr -n k8s.io images import /tmp/image.tar; rm /tmp/image.tar")

	key, err := age.GenerateX25519Identity()
	check(t, err)
	overlay := t.TempDir()
	check(t, os.CopyFS(overlay+"/deploy", os.DirFS("../../deploy")))
	check(t, os.WriteFile(overlay+"/kustomization.yaml", fmt.Appendf(nil, `
resources: [deploy/%s]
images: [{name: etcd-restore, newName: localhost/etcd-restore, newTag: lab}]
%s
secretGenerator:
- name: etcd-restore
  namespace: etcd-restore
  literals: ["ETCD_RESTORE_TO=%s", ETCD_RESTORE_RECIPIENT=%s, ETCD_RESTORE_DRILL=true, ETCD_RESTORE_KEEP_LAST=3,
    AWS_ACCESS_KEY_ID=%s, AWS_SECRET_ACCESS_KEY=%s, AWS_EC2_METADATA_DISABLED=true]`,
		l.flavour, more, store, key.Recipient(), servers.AccessKey, servers.SecretKey), 0o600))
	l.kubectl(t, "apply", "--validate=false", "-k", overlay)
	return store, []string{"--identity", writeTemp(t, key.String())}
}

// backupByCronJob returns once the schedule has stored a backup.
func (l *lab) backupByCronJob(t *testing.T) (store string, flags []string) {
	store, flags = l.deploy(t, `patches: [{target: {kind: CronJob}, patch: '[{"op": "replace", "path": "/spec/schedule", "value": "* * * * *"}]'}]`)
	// Saying that it last ran long ago makes the controller start it now, and not at the next full minute.
	l.kubectl(t, "-n", "etcd-restore", "patch", "cronjob", "etcd-backup", "--subresource=status", "--type=merge", `-p={"status":{"lastScheduleTime":"`+
		time.Now().Add(-2*time.Minute).UTC().Format(time.RFC3339)+`"}}`)
	defer func() {
		out, _ := l.try("run", "sh", "-c", `kubectl -n etcd-restore get pods -o wide; cat "$0"/*/var/log/pods/etcd-restore_*/backup/*.log`, l.dir)
		t.Logf("the CronJob's pods:\n%s", out.stdout)
	}()
	eventually(t, "the CronJob to succeed", func() error {
		if out, err := l.tryKubectl("-n", "etcd-restore", "get", "jobs", "-o=jsonpath={.items[*].status.succeeded}"); !strings.Contains(out, "1") {
			return fmt.Errorf("its Jobs have %q successes: %w", out, err)
		}
		return nil
	})
	l.kubectl(t, "-n", "etcd-restore", "delete", "cronjob", "etcd-backup")
	return store, flags
}

// startS3 runs SeaweedFS on the operator's machine, which is a namespace of the lab.
func (l *lab) startS3(t *testing.T) {
	l.env = append(l.env, "AWS_ACCESS_KEY_ID="+servers.AccessKey, "AWS_SECRET_ACCESS_KEY="+servers.SecretKey, "AWS_EC2_METADATA_DISABLED=true")
	server := l.command(t.Context(), append([]string{"run"}, servers.SeaweedCommand(t, bucketAddress, []int{8333, 18333, 9333, 19333, 8080, 18080, 8888, 18888})...)...)
	check(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	request := func(method string) error {
		_, err := l.try("run", "curl", "-fsS", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", servers.AccessKey+":"+servers.SecretKey, "-X", method,
			"-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "http://"+bucketAddress+":8333/backups")
		return err
	}
	eventually(t, "a bucket", func() error {
		// A server that is starting can make the bucket and still report a failure. Every later attempt is then a conflict.
		_ = request("PUT")
		return request("GET")
	})
}

func backupFromTheCronJob(t *testing.T, l *lab) {
	d := l.seed(t)
	store, flags := l.backupByCronJob(t)
	found := l.etcdRestore(t, append([]string{"get", store, "secret", d.kept, "-o", "yaml", "--show-secrets"}, flags...)...)
	assertContains(t, found.stdout, base64.StdEncoding.EncodeToString([]byte(d.kept)))
}

func restoreFromTheCronJob(t *testing.T, l *lab) {
	d := l.seed(t)
	l.kubectl(t, "cordon", "master-1")
	store, flags := l.backupByCronJob(t)
	l.diverge(t, d)
	assertContains(t, l.exits(t, 3, "restore", store, "--node", "master-0", "--yes"), "the data is encrypted, and no private key was given")
	extracted := t.TempDir()
	l.etcdRestore(t, append([]string{"extract", store, "--to", extracted}, flags...)...)
	if keys, _ := filepath.Glob(extracted + "/files/*/etc/kubernetes/enc/encryption.yaml"); len(keys) != 1 {
		t.Errorf("the backup has these keys for encryption at rest: %v", keys)
	}
	l.restore(t, store, d, flags...)
	l.kubectl(t, "-n", "etcd-restore", "delete", "cronjob", "etcd-backup") // It came back with the backup.
	l.assertCordoned(t)
	l.assertToldToList(t, d.revision)
	l.assertDeploys(t)
}

// backupByCronJobOnOpenShift runs on a master that lacks a manifest: only master-0 keeps its scheduler, and takes no pods.
func backupByCronJobOnOpenShift(t *testing.T, l *lab) {
	for _, master := range l.masters[1:] {
		l.moveAway(t, master, manifestDir+"/kube-scheduler-pod.yaml")
	}
	l.kubectl(t, "taint", "node", "master-0", "elsewhere:NoSchedule")
	defer l.kubectl(t, "taint", "node", "master-0", "elsewhere-")
	store, flags := l.backupByCronJob(t)
	assertContains(t, l.etcdRestore(t, append([]string{"inspect", store}, flags...)...).stdout, "OpenShift 4.17", "Static pods etcd-pod-")
}
