package simulation

import (
	"errors"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var plantsFaults = flag.Bool("planted", false, "build the product with each planted fault, and require the simulation to find it")

// TestPlantedFaults shows that the simulation can fail. Each fault is an edit that only the compiler sees.
func TestPlantedFaults(t *testing.T) {
	if !*plantsFaults {
		t.Skip("make soak-simulation runs this")
	}
	for _, fault := range []struct{ name, file, right, wrong, finding string }{
		{
			"staged data is not synced", "internal/datadir/datadir.sh",
			`sync_paths "$2"/* "$2"/*/*/*`, `:`, "invariant 2",
		},
		{
			"a script checks the lock only when it starts", "internal/script/common.sh",
			`fence() { [ -z "${lock_ours-}" ] || lock_require; }`, `fence() { :; }`, "without the lock",
		},
		{
			"a replay leaves out the entry that is not known to be committed", "internal/memberdata/replay.go",
			`if len(l.entries) > 0 {`, `if l.entries = l.entries[:max(len(l.entries)-1, 0)]; len(l.entries) > 0 {`, "acknowledged writes",
		},
		{
			"a step begins although a master has not recorded it", "internal/engine/runner.go",
			"repeated.\n\tif err := r.Save(ctx); err != nil {", "repeated.\n\tif err := r.Save(ctx); err != nil && ctx.Err() != nil {", "invariant 7",
		},
		{
			"a parked manifest can come back after a power cut", "pkg/staticpods/staticpods.sh",
			"draft-*; done\n  sync \"$live\"", "draft-*; done", "invariant [45]|no fault in its way",
		},
	} {
		t.Run(fault.name, func(t *testing.T) {
			file, dir := must(filepath.Abs(filepath.Join("../..", fault.file))), t.TempDir()
			source := string(must(os.ReadFile(file)))
			if strings.Count(source, fault.right) != 1 {
				t.Fatalf("%s does not have %q exactly once", fault.file, fault.right)
			}
			edited, overlay := filepath.Join(dir, "edited"), filepath.Join(dir, "overlay.json")
			if err := errors.Join(
				os.WriteFile(edited, []byte(strings.Replace(source, fault.right, fault.wrong, 1)), 0o600),
				os.WriteFile(overlay, toJSON(map[string]any{"Replace": map[string]string{file: edited}}), 0o600),
			); err != nil {
				t.Fatal(err)
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "^TestRandomFaults$", ".", "-runs", "2000", "-failfast").CombinedOutput()
			found := regexp.MustCompile(`(?m)seed_\d+ .*\n.*(` + fault.finding + `).*$`).Find(out)
			if found == nil {
				t.Fatalf("no run has found %q:\n%.3000s", fault.finding, out)
			}
			t.Logf("%s", found)
		})
	}
}
