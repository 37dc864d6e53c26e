package salvage

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// folder is the "snap" or the "wal" folder of a member, on its master.
type folder struct {
	host  runs.Host
	path  string
	sizes map[string]int64
}

var memberFile = regexp.MustCompile(`^(db|[0-9a-f]{16}\.snap\.db|[0-9a-f]{16}-[0-9a-f]{16}\.wal)$`)

// pathOf is where a run keeps a part of the master's data. If run is empty, it is where etcd keeps that part.
func pathOf(m runs.Master, part, run string) string {
	switch ownWAL := part == "wal" && m.WALDir != ""; {
	case ownWAL && run == InPlace:
		return m.WALDir
	case ownWAL:
		return path.Join(m.WALDir, runs.WorkFolder, run, "old")
	case run == InPlace:
		return path.Join(m.DataDir, "member", part)
	}
	return path.Join(m.KeptIn(run), "member", part)
}

// pathsOf lists where the runs may keep a part, in their order. One run's spec does not say where another had its
// folder: an earlier release had it inside the data directory.
func pathsOf(m runs.Master, part string, inRuns []string) (paths []string) {
	workDirs := append([]string{m.WorkDir, ""}, cluster.WorkDirs(m.DataDir)...)
	for _, id := range inRuns {
		for _, m.WorkDir = range workDirs {
			if candidate := pathOf(m, part, id); !slices.Contains(paths, candidate) {
				paths = append(paths, candidate)
			}
		}
	}
	return paths
}

func find(ctx context.Context, m runs.Host, part string, inRuns []string) (folder, error) {
	found := folder{host: m, sizes: map[string]int64{}}
	for _, found.path = range pathsOf(m.Spec, part, inRuns) {
		if err := found.list(ctx); err != nil || len(found.sizes) > 0 {
			return found, err
		}
	}
	return found, nil
}

func (f folder) list(ctx context.Context) error {
	node := f.host.Kubelet.Node
	listing, err := node.Run(ctx, nodes.Command{Script: scripts.Call("print_member_files"), Args: []string{node.Path(f.path)}, ReadOnly: true})
	if err != nil {
		return fmt.Errorf("list %s on %s: %w", f.path, f.host.Name, err)
	}
	for line := range strings.Lines(string(listing)) {
		size, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if number, err := strconv.ParseInt(size, 10, 64); err == nil && memberFile.MatchString(name) {
			f.sizes[name] = number
		}
	}
	return nil
}

// peek reads the database where it is. That of a running member may have grown since it was listed, and then only seems to be cut short.
func (f folder) peek(ctx context.Context) (members []snapshot.Member, revision int64, err error) {
	for range 5 {
		size := f.sizes["db"]
		members, revision, err = snapshot.Peek(f.host.Kubelet.Node.ReaderAt(ctx, path.Join(f.path, "db")), size)
		if !errors.Is(err, snapshot.ErrTruncated) {
			break
		}
		if listErr := f.list(ctx); listErr != nil || f.sizes["db"] == size {
			return nil, 0, cmp.Or(listErr, err)
		}
	}
	return members, revision, err
}

func (f folder) download(ctx context.Context, to string) error {
	err := os.MkdirAll(to, 0o700)
	for name := range f.sizes {
		get := func() error {
			return fetch(ctx, f.host.Kubelet.Node, f.host.Disk.Decompressor, path.Join(f.path, name), filepath.Join(to, name))
		}
		if err = cmp.Or(err, get()); errors.Is(err, nodes.ErrConnectionLost) {
			err = get()
		}
		if err != nil {
			return fmt.Errorf("copy %s from %s: %w", f.path, f.host.Name, err)
		}
	}
	return err
}

// fetch copies a file from a node, compressed on the way if the node has a program for that.
func fetch(ctx context.Context, node *nodes.Node, compressor, from, to string) error {
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	stream, sent := io.Pipe()
	done := make(chan error, 1)
	go func() {
		_, err := node.Run(ctx, nodes.Command{Script: scripts.Call("send_file"), Args: []string{compressor, node.Path(from)}, ReadOnly: true, Stdout: sent})
		_ = sent.CloseWithError(err)
		done <- err
	}()
	err = decompress(sparse{file}, compressor, stream)
	_ = stream.CloseWithError(err)
	size, seekErr := file.Seek(0, io.SeekCurrent)
	return cmp.Or(<-done, err, seekErr, file.Truncate(size), file.Close())
}

func decompress(plain io.Writer, program string, stream io.Reader) (err error) {
	switch program {
	case "zstd":
		decoder, err := zstd.NewReader(stream)
		if err != nil {
			return err
		}
		defer decoder.Close()
		stream = decoder
	case "gzip":
		if stream, err = gzip.NewReader(stream); err != nil {
			return err
		}
	}
	_, err = io.Copy(plain, stream)
	return err
}

// sparse skips over zeros, which are most of a WAL. The file must be truncated to its length afterwards.
type sparse struct{ file *os.File }

func (s sparse) Write(p []byte) (int, error) {
	for block := range slices.Chunk(p, len(zeros)) {
		var err error
		if bytes.Equal(block, zeros[:len(block)]) {
			_, err = s.file.Seek(int64(len(block)), io.SeekCurrent)
		} else {
			_, err = s.file.Write(block)
		}
		if err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

var zeros [64 << 10]byte
