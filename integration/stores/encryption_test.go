//go:build stores

package stores

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

func TestEncryption(t *testing.T) {
	t.Parallel()
	o, dir := newOperator(t), t.TempDir()
	identity, recipient := newKey(t)
	stranger, _ := newKey(t)
	for _, kind := range []string{"ed25519", "rsa"} {
		stock(t, servers.Tool(t, "ssh-keygen"), "-q", "-N", "", "-C", "a, comment", "-t", kind, "-f", dir+"/"+kind)
	}
	folder := o.backup(0, "--to", dir+"/a, store", "--recipient", recipient, "--recipient", dir+"/rsa.pub", "--recipient", string(must(os.ReadFile(dir+"/ed25519.pub")))).location()
	for _, key := range []string{identity, dir + "/ed25519", dir + "/rsa"} {
		o.json(0, "verify", folder, "-i", stranger, "-i", key).valid(folder)
	}
	o.run(3, "verify", folder, "-i", stranger).says("wrong key", recipient)
	o.run(2, "verify", folder, "-i", dir+"/rsa.pub").says("holds a public key")
	o.backup(2, "--to", dir, "--recipient", identity).says("is a private key")
	o.backup(2, "--to", dir, "--recipient", recipient[:len(recipient)-1]).says("not a complete")
	for _, file := range must(filepath.Glob(folder + "/*")) {
		if !bytes.HasPrefix(must(os.ReadFile(file)), []byte("age-encryption.org/v1")) && filepath.Base(file) != "manifest.json" && filepath.Base(file) != "signature.json" {
			t.Errorf("%s is not encrypted", file)
		}
	}

	t.Run("stock programs restore it", func(t *testing.T) {
		unpack := servers.Tool(t, "age") + ` -d -i "$0" "$1" | ` + servers.Tool(t, "zstd") + ` -d`
		stock(t, "bash", "-o", "pipefail", "-c", unpack+` >"$2"`, identity, folder+"/snapshot.db.zst.age", dir+"/snapshot.db")
		stock(t, servers.Build(t, "go.etcd.io/etcd/etcdutl/v3"), "snapshot", "restore", dir+"/snapshot.db", "--data-dir", dir+"/data")
		if names := stock(t, "bash", "-o", "pipefail", "-c", unpack+` | tar -t`, dir+"/ed25519", folder+"/files.tar.zst.age"); !strings.Contains(names, "master-0/etc/kubernetes/pki/ca.key") {
			t.Errorf("the archive holds %s", names)
		}
	})

	// Damage to the header would read as a wrong key, if the digest did not say otherwise.
	for _, at := range []int{40, ballast / 2} {
		file := folder + "/snapshot.db.zst.age"
		sound := must(os.ReadFile(file))
		damaged := bytes.Clone(sound)
		damaged[at] ^= 1
		check(t, os.WriteFile(file, damaged, 0o600))
		o.run(3, "verify", folder).says("wrong checksum")
		o.run(3, "drill", folder, "-i", identity).says("wrong checksum")
		check(t, os.WriteFile(file, sound, 0o600))
	}
}
