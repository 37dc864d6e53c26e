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
	"undo --overwrite":     "it is about fields, and not whole objects",
	"get --output":         "kubectl's formats",
}

func definition(s *setting) string {
	heading := s.GetCategory()
	if s.name() == flagUser || s.name() == flagLineage {
		heading = "" // These go with other flags, which differ between commands.
	}
	return fmt.Sprintf("%T %s in %q: %s", s.flag, s.form(), heading, s.described())
}

func TestAnOptionIsTheSameInEveryCommand(t *testing.T) {
	usual, owners := map[string]*setting{}, map[string]string{}
	for _, c := range commands() {
		for _, s := range c.settings() {
			if _, seen := usual[s.name()]; !seen && differsFor[c.name+" --"+s.name()] == "" {
				usual[s.name()] = s
			}
		}
	}
	var differing []string
	for _, c := range commands() {
		for _, s := range c.settings() {
			if key := c.name + " --" + s.name(); definition(s) != definition(usual[s.name()]) {
				if differing = append(differing, key); differsFor[key] == "" {
					t.Errorf("%s differs:\n%s\n%s", key, definition(s), definition(usual[s.name()]))
				}
			}
			for _, alias := range s.Names()[1:] {
				if owner, taken := owners[alias]; taken && owner != s.name() {
					t.Errorf("-%s stands for both --%s and --%s", alias, owner, s.name())
				}
				owners[alias] = s.name()
			}
		}
	}
	for key := range differsFor {
		if !slices.Contains(differing, key) {
			t.Errorf("%s no longer differs", key)
		}
	}
}

func TestEveryFlagFillsAFieldOfItsOwn(t *testing.T) {
	for _, c := range commands() {
		owners := map[any]string{}
		for _, s := range c.settings() {
			field := reflect.ValueOf(s.flag).Elem().FieldByName("Destination")
			if owner, taken := owners[field.Interface()]; taken || field.IsNil() {
				t.Errorf("%s --%s has no Destination, or that of --%s", c.name, s.name(), owner)
			}
			owners[field.Interface()] = s.name()
		}
	}
}

func TestTypingTheDefaultThatHelpShowsChangesNothing(t *testing.T) {
	for _, c := range commands() {
		for _, s := range c.settings() {
			text, want := s.defaultText(), s.Get()
			if text == "" {
				continue
			}
			if err := s.Set(s.name(), text); err != nil || s.Get() != want {
				t.Errorf("%s --%s %s: got %v, %v; want %v", c.name, s.name(), text, s.Get(), err, want)
			}
		}
	}
}

func TestACommandUsesTheDefaultThatItsHelpShows(t *testing.T) {
	isolate(t)
	for line, want := range map[string]time.Duration{"doctor": 3 * time.Second, "status": 10 * time.Second} {
		if got := value[time.Duration](mustParse(t, line), "ssh-timeout"); got != want || !strings.Contains(run(t, line+" --help").stdout, want.String()+")") {
			t.Errorf("%s: got %s; want %s, also in its help", line, got, want)
		}
	}
	for line, want := range map[string]string{"get a cm": "default", "history a cm/b": "default", "get a cm -A": "", "put-back a cm": ""} {
		if got, err := namespaceOf(mustParse(t, line)); err != nil || got != want {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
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
