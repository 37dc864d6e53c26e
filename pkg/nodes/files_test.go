package nodes

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func TestReadFilesWithAwkwardNames(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		dir := t.TempDir() + "/a [folder]"
		names := append([]string{".hidden", "..dots"}, awkwardNames...)
		var paths []string
		for _, name := range names {
			write(t, dir+"/"+name, name)
			paths = append(paths, dir+"/"+name)
		}
		for _, asked := range [][]string{{dir}, paths} {
			files, err := node.ReadOnly().ReadFiles(t.Context(), 1, asked...)
			must(t, err)
			equal(t, len(files), len(names))
			for _, file := range files {
				equal(t, file.Path, dir+"/"+string(file.Data))
			}
		}
	})
}

func TestReadFiles(t *testing.T) {
	root := t.TempDir()
	node := localNode(t, root)
	write(t, root+"/etc/key", "\x00secret")
	write(t, root+"/etc/empty", "")
	write(t, root+"/etc/huge", "")
	write(t, root+"/etc/sub/deep", "deep")
	must(t, errors.Join(
		os.Chmod(root+"/etc/key", 0o640|fs.ModeSetuid),
		os.Truncate(root+"/etc/huge", MaxFileSize+1),
		os.Symlink("key", root+"/etc/link"),
		os.Symlink("nowhere", root+"/etc/dangling"),
	))
	for depth, want := range []string{"", "empty huge key link", "empty huge key link sub/deep"} {
		files, err := node.ReadFiles(t.Context(), depth, "/missing", "/etc/")
		must(t, err)
		var names []string
		for _, file := range files {
			names = append(names, strings.TrimPrefix(file.Path, "/etc/"))
		}
		equal(t, strings.Join(names, " "), want)
	}

	files, err := node.ReadFiles(t.Context(), 0, "/etc/link", "/etc/empty", "/etc/huge")
	must(t, err)
	link, empty, huge := files[0], files[1], files[2]
	equal(t, string(link.Data), "\x00secret")
	equal(t, link.Mode, 0o640)
	equal(t, link.UID, os.Getuid())
	equal(t, empty.Data != nil && empty.Size == 0, true)
	equal(t, huge.Data == nil && huge.Size == MaxFileSize+1, true)
}

func TestReaderAt(t *testing.T) {
	onEach(t, func(t *testing.T, node *Node) {
		file, data := t.TempDir()+"/it's a\ndb", randomBytes(10_000)
		write(t, file, string(data))
		reader := node.ReadOnly().ReaderAt(t.Context(), file)
		for _, c := range [][2]int{{0, 10}, {4095, 2}, {4096, 4096}, {1, 9999}, {9990, 20}, {10_000, 1}, {50_001, 1}} {
			got, want := make([]byte, c[1]), make([]byte, c[1])
			n, err := reader.ReadAt(got, int64(c[0]))
			wantN, wantErr := bytes.NewReader(data).ReadAt(want, int64(c[0]))
			if n != wantN || !errors.Is(err, wantErr) || !bytes.Equal(got, want) {
				t.Errorf("%d bytes at %d: got %d, %v; want %d, %v", c[1], c[0], n, err, wantN, wantErr)
			}
		}
		// A damaged database can lead a caller to any offset.
		_, err := reader.ReadAt(make([]byte, 1), -1)
		wantError(t, err, "negative")
		_, err = node.ReaderAt(t.Context(), file+".missing").ReadAt(make([]byte, 1), 0)
		equal(t, err != nil && !errors.Is(err, io.EOF), true)
	})
}

const oneFile = "0\x00/key\x00-rw-r----- 1 0 0 2 Jan 1 00:00 key\x00aGk=\n\x00"

func TestListingThatIsCutShortIsAnError(t *testing.T) {
	for end := 1; end < len(oneFile); end++ {
		_, err := parseFiles(oneFile[:end], []string{"/etc"})
		wantIs(t, err, errListing)
	}
}

func FuzzParseFiles(f *testing.F) {
	f.Add(oneFile)
	f.Add(oneFile + strings.Replace(oneFile, "/key", "/../../root", 1))
	f.Add("1\x00\x00-rwsr-xr-T. 1 1000 1000 99999999\x00\x00")
	f.Add(strings.Replace(oneFile, " 2 ", " -2 ", 1))
	f.Fuzz(func(t *testing.T, out string) {
		paths := []string{"/etc", "/var/lib"}
		files, err := parseFiles(out, paths)
		if err == nil && len(files)*4 != strings.Count(out, "\x00") {
			t.Fatalf("%d files in %q", len(files), out)
		}
		for _, file := range files {
			asked := slices.ContainsFunc(paths, func(p string) bool { return strings.HasPrefix(file.Path+"/", p+"/") })
			if !asked || file.Size < 0 || file.Mode&^fs.ModePerm != 0 || (file.Data == nil) != (file.Size > MaxFileSize) {
				t.Fatalf("accepted %+v", file)
			}
		}
	})
}

func TestWithoutAShellTheSameFilesAreRead(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a", ".b", "in/c", "in/too/deep"} {
		write(t, dir+"/"+name, name)
	}
	write(t, dir+"/large", strings.Repeat("x", MaxFileSize+1))
	must(t, errors.Join(os.Symlink("a", dir+"/link"), os.Symlink("absent", dir+"/dangling"), os.Symlink("loop", dir+"/loop"), os.Chmod(dir+"/a", 0o640)))
	read := func(node *Node) []File {
		files, err := node.ReadFiles(t.Context(), 2, dir, dir+"/absent", dir+"/a/below")
		must(t, err)
		slices.SortFunc(files, func(a, b File) int { return strings.Compare(a.Path, b.Path) })
		return files
	}
	want := read(&Node{transport: local{}})
	t.Setenv("PATH", t.TempDir())
	node, err := new(Dialer).Local(t.Context())
	must(t, err)
	if got := read(node); len(got) != 5 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %d files, and the script %d", len(got), len(want))
	}
}
