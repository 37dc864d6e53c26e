package restore

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"slices"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

const fetchScript = `if [ -n "$1" ]; then "$1" -1 -c <"$2"; else cat "$2"; fi`

// fetch copies a file from a node, compressed on the way if the node has a program for that.
func fetch(ctx context.Context, node *nodes.Node, compressor, from, to string) error {
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	stream, sent := io.Pipe()
	done := make(chan error, 1)
	go func() {
		_, err := node.Run(ctx, nodes.Command{Script: fetchScript, Args: []string{compressor, node.Path(from)}, ReadOnly: true, Stdout: sent})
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

// sparse skips over zeros, which are most of a log. The file must be truncated to its length afterwards.
type sparse struct{ file *os.File }

func (s sparse) Write(p []byte) (int, error) {
	for block := range slices.Chunk(p, len(blank)) {
		var err error
		if bytes.Equal(block, blank[:len(block)]) {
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
