package snapshot

import "io"

const (
	// maxWindow still fits a processor's cache.
	maxWindow = 256 << 10
	// maxSkip is how far past the last read the next may start, and still count as following it.
	maxSkip = 32 << 10
)

// window serves one walk. It reads ahead for as long as the pages follow one another, as those written
// together do, which saves most system calls. Scattered pages are read singly.
type window struct {
	file io.ReaderAt
	// held is the file's content from start.
	held  []byte
	start int64
	// next is where the last read ended, and run how many bytes have been read in order up to there.
	next, run int64
}

func (w *window) ReadAt(b []byte, offset int64) (int, error) {
	size := int64(len(b))
	if offset < w.next || offset > w.next+maxSkip {
		w.run = 0
	}
	w.next, w.run = offset+size, w.run+size
	// A page and its overflow are two reads, so a short run means nothing.
	if ahead := min(w.run, maxWindow); !w.holds(offset, size) && ahead >= 4*size {
		if w.held == nil {
			w.held = make([]byte, maxWindow)
		}
		n, _ := w.file.ReadAt(w.held[:ahead], offset) // A read error that matters is returned again below.
		w.start, w.held = offset, w.held[:n]
	}
	if w.holds(offset, size) {
		return copy(b, w.held[offset-w.start:]), nil
	}
	return w.file.ReadAt(b, offset)
}

func (w *window) holds(offset, size int64) bool {
	return offset >= w.start && offset+size <= w.start+int64(len(w.held))
}
