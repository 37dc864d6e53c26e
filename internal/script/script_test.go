package script

import (
	"os/exec"
	"testing"
)

func TestARenameInTheRootFolderSyncsThatFolder(t *testing.T) {
	const printInstead File = "mv() { :; }; sync() { echo \"$@\"; }\n"
	out, err := exec.CommandContext(t.Context(), "sh", "-euc", printInstead.Call("fenced_mv"), "sh", "/wal", "/wal.old").CombinedOutput()
	if err != nil || string(out) != "/ /\n" {
		t.Errorf("got %q, %v", out, err)
	}
}
