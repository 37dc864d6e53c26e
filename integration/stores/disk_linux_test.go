//go:build stores

package stores

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

// The small disk is a tmpfs in a mount namespace of the test's own.
const onSmallDisk = `
disk=$1 size=$2; shift 2
mount -t tmpfs -o size="$size" tmpfs "$disk"
"$@" backup --node master-0 --to "$disk"
"$@" backup --node master-0 --to "$disk" --keep-last 1 || echo "store: exit $?"
TMPDIR=$disk "$@" backup --node master-0 --to "$disk" || echo "scratch: exit $?"
"$@" verify "$disk" && echo "verify: exit 0"
echo "folders: $(ls -A "$disk" | wc -l)"`

func TestAFullDiskLeavesEarlierBackupsWhole(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	size := must(os.Stat(o.backup(0, "--to", t.TempDir()).location() + "/snapshot.db.zst")).Size()
	t.Logf("the disk has room for one and a half backups of %d bytes", size)
	cmd := o.command()
	unshare := []string{servers.Tool(t, "unshare"), "--mount"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	cmd.Path, cmd.Args = unshare[0], append(unshare, "sh", "-ec", onSmallDisk, "sh", t.TempDir(), fmt.Sprint(size*3/2), cmd.Path)
	out, err := cmd.CombinedOutput()
	for _, want := range []string{"no space left on device", "store: exit 1", "scratch: exit 1", "set TMPDIR", "verify: exit 0", "folders: 1"} {
		if !strings.Contains(string(out), want) {
			t.Fatalf("want %q; got %v:\n%s", want, err, out)
		}
	}
}
