package nodes

import (
	"bytes"
	"slices"
	"strings"
	"testing"
)

func FuzzAfterMarker(f *testing.F) {
	const marker = "ABAB\n"
	f.Add([]byte("noise ABAB"+marker+"output"+marker), uint8(0))
	f.Add([]byte(marker), uint8(2))
	f.Add([]byte("no marker"), uint8(200))
	f.Fuzz(func(t *testing.T, stream []byte, size uint8) {
		var out bytes.Buffer
		writer := &afterMarker{marker: []byte(marker), before: new(tail), next: &out}
		for chunk := range slices.Chunk(stream, int(size)+1) {
			n, err := writer.Write(chunk)
			must(t, err)
			equal(t, n, len(chunk))
		}
		_, want, found := strings.Cut(string(stream), marker)
		equal(t, writer.found, found)
		equal(t, out.String(), want)
	})
}

func TestTailKeepsTheEnd(t *testing.T) {
	var kept tail
	_, _ = kept.Write(bytes.Repeat([]byte("noise "), 10_000))
	_, _ = kept.Write([]byte("the cause\n"))
	if text := kept.String(); len(text) > 2000 || !strings.HasSuffix(text, "noise the cause") {
		t.Fatalf("kept %q", text)
	}
}
