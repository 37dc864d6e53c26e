package outcome

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestACommandStaysApartFromItsText(t *testing.T) {
	command := Command("kubectl get %s", "csr")
	wrapped := fmt.Errorf("master-0: %w", errors.Join(fmt.Errorf("failed; see: %w", command), errors.New("also this")))
	for name, c := range map[string]struct {
		hint Hint
		want []Hint
	}{
		"at the end":     {Hintf("see: %s", command), []Hint{{Text: "see: ", Command: "kubectl get csr"}}},
		"in a hint":      {Hintf("first %s\nthen wait", Hintf("see: %s", command)), []Hint{{Text: "first see: ", Command: "kubectl get csr"}, {Text: "then wait"}}},
		"in an error":    {Hintf("%v", wrapped), []Hint{{Text: "master-0: failed; see: ", Command: "kubectl get csr"}, {Text: "also this"}}},
		"only mentioned": {Hintf("%s lists them", command), []Hint{{Text: "kubectl get csr lists them"}}},
		"foreign text":   {Hintf("%v", errors.New("run: kubectl get csr")), []Hint{{Text: "run: kubectl get csr"}}},
	} {
		if got := c.hint.Lines(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %#v", name, got)
		}
	}
}

func TestAHintIsOneStringInJSON(t *testing.T) {
	got, err := json.Marshal([]Hint{Join(Hintf("see: %s", Command("oc get csr")), Hintf("then wait")), {}})
	if want := `["see: oc get csr\nthen wait",""]`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

func TestHintsWithTheSameLinesAreEqual(t *testing.T) {
	if hint := Hintf("a\nb"); hint != Join(Hintf("a"), Hintf("b")) || hint == Hintf("a\nc") || !Hintf("").IsZero() {
		t.Error("== does not compare hints by their lines")
	}
}
