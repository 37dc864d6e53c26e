package objects

import (
	"errors"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

func nestedWidget(depth int, innermost string) []byte {
	return []byte(`{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a", "uid": "u", "labels": {"app": "web"}}, "spec": ` +
		strings.Repeat(`{"a":`, depth) + innermost + strings.Repeat("}", depth+1))
}

const nestedKey = "/registry/example.com/widgets/shop/a"

func TestAnObjectThatIsNestedTooMuchKeepsOnlyItsMetadata(t *testing.T) {
	many := "[" + strings.Repeat("1,", 100_000) + "1]"
	for name, c := range map[string]struct {
		value []byte
		want  error
	}{
		"900 deep":                      {nestedWidget(900, "1"), nil},
		"wide":                          {nestedWidget(10, many), nil},
		"9,000 deep":                    {nestedWidget(9000, "1"), errTooDeep},
		"deep and wide":                 {nestedWidget(900, many), errLongPaths},
		"many values under a long name": {nestedWidget(1, `{"`+strings.Repeat("n", 1000)+`":`+many+`}`), errLongPaths},
	} {
		o := usual.decode(nestedKey, c.value, kube.Keyring{})
		if !errors.Is(o.Unread, c.want) || o.GetKind() != "Widget" || o.GetName() != "a" || o.GetLabels()["app"] != "web" {
			t.Errorf("%s: got %v, with the metadata %v", name, o.Unread, o.Object["metadata"])
		}
		if _, hasSpec := o.Object["spec"]; hasSpec && c.want != nil {
			t.Errorf("%s: the content is still there", name)
		}
	}
}

func TestADeepObjectStillCountsAsChanged(t *testing.T) {
	counted := newTally(DiffOptions{Fields: true}, usual, kube.Keyring{})
	counted.addRewritten(nestedKey, nestedWidget(9000, "1"), nestedWidget(9000, "2"))
	if d := counted.finish(); d.ChangedBack != 1 || d.Changes[0].Unread != errTooDeep.Error() {
		t.Errorf("got %+v", d.Counts)
	}
}
