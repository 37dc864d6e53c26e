//go:build stores

package stores

import (
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
)

// The small disk is a tmpfs in a mount namespace of the test's own.
const onSmallDisk = `
disk=$1; shift
mount -t tmpfs -o size=30m tmpfs "$disk"
"$@" backup --node master-0 --to "$disk"
"$@" backup --node master-0 --to "$disk" --keep-last 1 || echo "store: exit $?"
TMPDIR=$disk "$@" backup --node master-0 --to "$disk" || echo "scratch: exit $?"
"$@" verify "$disk"
echo "folders: $(ls -A "$disk" | wc -l)"`

func TestAFullDiskLeavesEarlierBackupsWhole(t *testing.T) {
	t.Parallel()
	cmd := newOperator(t).command()
	unshare := []string{servers.Tool(t, "unshare"), "--mount"}
	if os.Geteuid() != 0 {
		unshare = append(unshare, "--map-root-user")
	}
	cmd.Path, cmd.Args = unshare[0], append(unshare, "sh", "-ec", onSmallDisk, "sh", t.TempDir(), cmd.Path)
	out, err := cmd.CombinedOutput()
	for _, want := range []string{"no space left on device", "store: exit 1", "scratch: exit 1", "set TMPDIR", "is sound", "folders: 1"} {
		if !strings.Contains(string(out), want) {
			t.Fatalf("want %q; got %v:\n%s", want, err, out)
		}
	}
}
