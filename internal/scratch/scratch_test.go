package scratch

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestNewSweepsOnlyWhatAKilledCommandLeft(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	folder := func(name string) string {
		path := filepath.Join(os.TempDir(), name)
		check(t, os.Mkdir(path, 0o700))
		check(t, os.WriteFile(filepath.Join(path, "snapshot.db"), nil, 0o600))
		return path
	}
	inUse, err := New()
	check(t, err)
	defer inUse.Remove()
	left, young, foreign := folder(prefix+"left"), folder(prefix+"young"), folder("another-program")
	for _, path := range []string{inUse.Path, left, foreign} {
		check(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Hour)))
	}
	check(t, os.Chtimes(young, time.Time{}, time.Now().Add(time.Hour)))

	next, err := New()
	check(t, err)
	next.Remove()
	for path, want := range map[string]bool{inUse.Path: true, young: true, foreign: true, left: false, next.Path: false} {
		if _, err := os.Stat(path); (err == nil) != want {
			t.Errorf("%s: got %v; want it kept: %t", path, err, want)
		}
	}
}

func TestAFolderIsPrivate(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	dir, err := New()
	check(t, err)
	defer dir.Remove()
	info, err := os.Stat(dir.Path)
	check(t, err)
	if info.Mode().Perm() != 0o700 {
		t.Errorf("got mode %v", info.Mode())
	}
}
