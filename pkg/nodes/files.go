package nodes

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"
)

// MaxFileSize is the largest file whose content ReadFiles returns.
const MaxFileSize = 4 << 20

// File is a regular file on a node.
type File struct {
	Path     string
	Mode     fs.FileMode
	UID, GID int
	Size     int64
	// Modified is the zero time on a node without GNU ls.
	Modified time.Time
	// Data is nil if the file is larger than MaxFileSize, or if a local node with no shell may not read it.
	Data []byte
}

// ReadFiles reads files, and the files up to depth levels below folders, in one round trip.
// It follows symbolic links, and leaves out what does not exist.
func (n *Node) ReadFiles(ctx context.Context, depth int, paths ...string) ([]File, error) {
	if n.noShell {
		return n.readDirectly(depth, paths)
	}
	args := []string{strconv.Itoa(MaxFileSize), strconv.Itoa(depth)}
	for _, p := range paths {
		args = append(args, n.Path(p))
	}
	out, err := n.Run(ctx, Command{Script: scripts.Call("read_files"), Args: args, ReadOnly: true})
	if err != nil {
		return nil, fmt.Errorf("read files: %w", err)
	}
	return parseFiles(string(out), paths)
}

var errListing = errors.New("read files: the node's answer is malformed")

func parseFiles(out string, paths []string) ([]File, error) {
	var files []File
	fields := strings.Split(out, "\x00")
	for ; len(fields) > 4; fields = fields[4:] {
		var file File
		var mode string
		var links int
		index, err := strconv.Atoi(fields[0])
		if err != nil || index < 0 || index >= len(paths) {
			return nil, errListing
		}
		if _, err := fmt.Sscan(fields[2], &mode, &links, &file.UID, &file.GID, &file.Size); err != nil || len(mode) < 10 || file.Size < 0 {
			return nil, errListing
		}
		var skipped string
		var seconds int64
		if _, err := fmt.Sscan(fields[2], &skipped, &skipped, &skipped, &skipped, &skipped, &seconds); err == nil {
			file.Modified = time.Unix(seconds, 0)
		}
		file.Path = path.Join("/", paths[index], path.Clean("/"+fields[1]))
		for _, letter := range []byte(mode[1:10]) {
			file.Mode <<= 1
			if !strings.ContainsRune("-ST", rune(letter)) {
				file.Mode |= 1
			}
		}
		if file.Size <= MaxFileSize {
			if file.Data, err = base64.StdEncoding.DecodeString(fields[3]); err != nil {
				return nil, errListing
			}
		}
		files = append(files, file)
	}
	if len(fields) != 1 || fields[0] != "" {
		return nil, errListing
	}
	return files, nil
}

// ReaderAt reads parts of a large file, with a round trip for each call.
func (n *Node) ReaderAt(ctx context.Context, file string) io.ReaderAt {
	return readerAtFunc(func(p []byte, offset int64) (int, error) {
		if offset < 0 {
			return 0, fmt.Errorf("read %s: negative offset", file)
		}
		const block = 4096
		skip := int(offset % block)
		out, err := n.Run(ctx, Command{
			Script:   scripts.Call("read_blocks"),
			Args:     []string{n.Path(file), strconv.FormatInt(offset/block, 10), strconv.Itoa((skip + len(p) + block - 1) / block)},
			ReadOnly: true,
		})
		if err != nil {
			return 0, err
		}
		read := copy(p, out[min(skip, len(out)):])
		if read < len(p) {
			return read, io.EOF
		}
		return read, nil
	})
}

type readerAtFunc func([]byte, int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, offset int64) (int, error) { return f(p, offset) }
