package main

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// differsFor gives the reason for each option that is not the same as in the other commands.
var differsFor = map[string]string{
	"doctor --ssh-timeout": "a diagnosis must be quick with a master down",
	"extract --to":         "it writes plain files, not a backup",
	"follow --to":          "a log has one store",
	"get --namespace":      "kubectl's default; for diff and put-back, none means no narrowing",
	"history --namespace":  "as for get",
	"get --output":         "kubectl's formats",
}

func definition(o option) string {
	check := reflect.ValueOf(o.check).Pointer()
	o.check = nil
	return fmt.Sprintf("%+v, checked by %x", o, check)
}

func TestAnOptionIsTheSameInEveryCommand(t *testing.T) {
	usual, owners := map[string]option{}, map[string]string{}
	for _, c := range commands() {
		for _, o := range c.allOptions() {
			if _, seen := usual[o.name]; !seen && differsFor[c.name+" --"+o.name] == "" {
				usual[o.name] = o
			}
		}
	}
	var differing []string
	for _, c := range commands() {
		for _, o := range c.allOptions() {
			if key := c.name + " --" + o.name; definition(o) != definition(usual[o.name]) {
				if differing = append(differing, key); differsFor[key] == "" {
					t.Errorf("%s differs:\n%s\n%s", key, definition(o), definition(usual[o.name]))
				}
			}
			for _, alias := range o.aliases {
				if owner, taken := owners[alias]; taken && owner != o.name {
					t.Errorf("-%s stands for both --%s and --%s", alias, owner, o.name)
				}
				owners[alias] = o.name
			}
			if o.standard != "" {
				if _, err := o.parse([]string{o.standard}); err != nil {
					t.Errorf("%s refuses the default of --%s: %v", c.name, o.name, err)
				}
			}
		}
	}
	for key := range differsFor {
		if !slices.Contains(differing, key) {
			t.Errorf("%s no longer differs", key)
		}
	}
}

func TestACommandUsesTheDefaultThatItsHelpShows(t *testing.T) {
	isolate(t)
	for line, want := range map[string]time.Duration{"doctor": 3 * time.Second, "status": 10 * time.Second} {
		if got := mustParse(t, line).duration("ssh-timeout"); got != want || !strings.Contains(run(t, line+" --help").stdout, want.String()+")") {
			t.Errorf("%s: got %s; want %s, also in its help", line, got, want)
		}
	}
	for line, want := range map[string]string{"get a cm": "default", "history a cm/b": "default", "get a cm -A": "", "put-back a cm": ""} {
		if q, err := mustParse(t, line).query(); err != nil || q.Namespace != want {
			t.Errorf("%s: got %q, %v; want %q", line, q.Namespace, err, want)
		}
	}
}

func TestExtractDoesNotTakeTheStoreFromASharedSetting(t *testing.T) {
	t.Setenv("ETCD_RESTORE_TO", filepath.Join(isolate(t), "backups"))
	if err := os.CopyFS(".", fstest.MapFS{"backups/one/file": {}, "other/file": {}}); err != nil {
		t.Fatal(err)
	}
	for line, refused := range map[string]bool{
		"extract backups": true, "extract backups/one": true,
		"extract other": false, "extract backups/one/file": false, "extract backups --to backups": false,
	} {
		if got := run(t, line); (got.code == outcome.Usage) != refused {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}
