package sandbox

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// buildTools returns the folder that holds etcd and the shim.
var buildTools = sync.OnceValues(func() (string, error) {
	if _, err := build("etcd", "./integration/sandbox/internal/etcd", false); err != nil {
		return "", err
	}
	shim, err := build("shim", "./integration/sandbox/internal/shim", false)
	return filepath.Dir(shim), err
})

// EtcdProgram builds the etcd server that the sandbox runs, and returns its path.
func EtcdProgram() (string, error) {
	dir, err := buildTools()
	return filepath.Join(dir, "etcd"), err
}

// Binary builds etcd-restore, once per process, and returns its path. It has the
// race detector if this program does.
func Binary() (string, error) { return buildProduct() }

var buildProduct = sync.OnceValues(func() (string, error) {
	if hasRaceDetector() {
		return build("race/etcd-restore", "./cmd/etcd-restore", true)
	}
	return build("etcd-restore", "./cmd/etcd-restore", false)
})

func hasRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

// build compiles a package of this module into a folder that outlives the
// process, so that go need not link it again while the source is unchanged.
func build(name, pkg string, race bool) (string, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(goMod)))
	noteSources(root)
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	checkout := sha256.Sum256([]byte(root))
	binary := filepath.Join(cache, "etcd-restore-sandbox", fmt.Sprintf("%x", checkout[:6]), name)
	lock, err := lockFile(binary + ".lock")
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	cmd := exec.Command("go", "build", "-race="+strconv.FormatBool(race), "-ldflags=-w", "-o", binary, pkg)
	cmd.Dir = root
	if hasRaceDetector() && !race {
		// Only the detector needs cgo. Without it, the stand-ins come from the build cache of the other tests.
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return binary, nil
}

// noteSources lists the folders that build compiles. go test records what a test
// opens, and would otherwise reuse a cached pass after the product has changed.
func noteSources(root string) {
	for _, dir := range []string{"cmd", "internal", "pkg", "integration/sandbox/internal"} {
		_ = filepath.WalkDir(filepath.Join(root, dir), func(string, fs.DirEntry, error) error { return nil })
	}
}

// lockFile keeps other test binaries waiting until the result is closed.
func lockFile(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(f.Fd()), syscall.LOCK_EX); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}
