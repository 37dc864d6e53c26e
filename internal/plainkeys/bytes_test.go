package plainkeys

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// FuzzBytes wants both forms to lead back to the same bytes, and the text to hold no control character.
func FuzzBytes(f *testing.F) {
	for _, seed := range []string{"", "/a/b", `a\n`, `"a"`, " a", "a\n", "\x1b[2J", "\xff\x00", "\u202ea", "\ufffd", "größe"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		shown := Bytes(raw).String()
		read := shown
		if strings.HasPrefix(shown, `"`) {
			read, _ = strconv.Unquote(shown)
		}
		if read != raw || shown == "" || !utf8.ValidString(shown) || strings.ContainsFunc(shown, func(r rune) bool { return !strconv.IsPrint(r) }) {
			t.Errorf("%q is shown as %s", raw, shown)
		}
		var fields struct {
			Text   *string
			Base64 []byte
		}
		text, err := json.Marshal(Bytes(raw))
		if err != nil || json.Unmarshal(text, &fields) != nil || fields.Base64 == nil || string(fields.Base64) != raw ||
			(fields.Text != nil) != utf8.ValidString(raw) || fields.Text != nil && *fields.Text != raw {
			t.Errorf("%q is %s in JSON: %v", raw, text, err)
		}
	})
}

func TestCensus(t *testing.T) {
	c := Census{}
	for _, key := range []string{"/service/a/leader", "/service/b", "by-dev/meta/a", "/", "flat"} {
		c.Add(key)
	}
	if got := c.Top(3); !slices.Equal(got, []Count{{"/service/", 2}, {"/", 1}, {"by-dev/", 1}}) {
		t.Errorf("got %v", got)
	}
}

func TestKubernetesKeysAreRefused(t *testing.T) {
	for prefix, want := range map[string]bool{
		"/": true, "/clusters/b": true, "/clusters/blue/": true, "/clusters/blue/secrets/": true, "/openshift.io/routes": true,
		"/clusters/blue-app/": false, "/registry/": false, "clusters": false,
	} {
		if err := RefuseKubernetes(prefix, []kube.Prefix{"/clusters/blue", kube.OpenShiftPrefix}, nil); (err != nil) != want {
			t.Errorf("%s: got %v", prefix, err)
		}
	}
}
