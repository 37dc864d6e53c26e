package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

// containerLog writes lines in the format of CRI runtimes. Every attempt of a
// pod's container appends to the same file.
type containerLog struct {
	path string

	mu      sync.Mutex
	file    *os.File
	partial []byte
}

func (l *containerLog) open() (err error) {
	if err := os.MkdirAll(filepath.Dir(l.path), 0o755); err != nil {
		return err
	}
	l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	return err
}

func (l *containerLog) close() { _ = l.file.Close() }

func (l *containerLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.partial = append(l.partial, p...)
	for {
		line, rest, whole := bytes.Cut(l.partial, []byte("\n"))
		if !whole {
			return len(p), nil
		}
		l.partial = rest
		if _, err := fmt.Fprintf(l.file, "%s stderr F %s\n", time.Now().UTC().Format(time.RFC3339Nano), line); err != nil {
			return 0, err
		}
	}
}

func (l *containerLog) println(line string) { _, _ = l.Write([]byte(line + "\n")) }

func lastLine(path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	text = bytes.TrimSpace(text)
	return fmt.Sprintf("%.400s", text[bytes.LastIndexByte(text, '\n')+1:])
}
