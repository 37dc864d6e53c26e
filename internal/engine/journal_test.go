package engine

import (
	"encoding/json"
	"path"
	"strings"
	"testing"
	"time"
)

func TestMergeKeepsTheNewestCopyOfEachRun(t *testing.T) {
	merged := Merge([]Run{
		{ID: "10-b", Number: 10, Sequence: 1},
		{ID: "9-a", Number: 9, Turn: 0, Sequence: 8}, // on a master that was cut off before the rollback
		{ID: "9-a", Number: 9, Turn: 1, Sequence: 5},
		{ID: "9-a", Number: 9, Turn: 1, Sequence: 4},
	})
	if len(merged) != 2 || merged[0].Turn != 1 || merged[0].Sequence != 5 || merged[1].ID != "10-b" {
		t.Errorf("got %+v", merged)
	}
}

func TestParseRunNamesTheTrouble(t *testing.T) {
	for text, want := range map[string]string{
		`{"format": 4, "steps": []}`:                 "newer",
		`{"format": 1, "id": "../..", "steps": {}}`:  "damaged",
		`{"format": 1, "id": "1-20260101T000000Z"`:   "damaged",
		`{"format": 1, "id": "1-20260101T000000Z" }`: "damaged",
	} {
		if _, err := ParseRun([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParseRun(f *testing.F) {
	text, _ := json.Marshal(NewRun("restore", nil, time.Now(), []Node{{Name: "a"}}))
	if _, err := ParseRun(text); err != nil {
		f.Fatal(err)
	}
	f.Add(text)
	f.Fuzz(func(t *testing.T, text []byte) {
		if run, err := ParseRun(text); err == nil && (path.Base(path.Join("/", run.ID)) != run.ID || run.Steps == nil) {
			t.Errorf("%+v was accepted", run)
		}
	})
}
