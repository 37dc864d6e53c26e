package store

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
)

func TestAFileIsWrittenInPartsAndReadFromAnOffset(t *testing.T) {
	content := make([]byte, 2*syncEvery+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, size := range []int{0, 1, syncEvery, len(content)} {
		path := Local(t.TempDir()).Join("file")
		if err := path.WriteBytes(t.Context(), content[:size]); err != nil {
			t.Fatal(err)
		}
		file, err := path.OpenAt(t.Context(), int64(size/3))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := io.ReadAll(file); err != nil || !bytes.Equal(got, content[size/3:size]) {
			t.Errorf("of %d bytes, got %d, %v", size, len(got), err)
		}
		_ = file.Close()
	}
}
