package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

const profileConfig = `ssh-user: shared
to: top
profiles:
  prod:
    node: prod-0
    to: ["s3://b/prod?region=x", second]
  local: {to: backups, ssh-user: own}
  empty:
  api: {kubeconfig: admin.conf, label: nightly}
`

func withProfiles(t *testing.T) {
	t.Setenv("XDG_CONFIG_HOME", isolate(t))
	files := fstest.MapFS{"etcd-restore/config.yaml": {Data: []byte(profileConfig)}, "Library/Application Support/etcd-restore/config.yaml": {Data: []byte(profileConfig)}, "deploy/base": {}, "one.db": {}}
	if err := os.CopyFS(".", files); err != nil {
		t.Fatal(err)
	}
}

func TestTheStoreComesFromTheProfile(t *testing.T) {
	withProfiles(t)
	const id = "20260301T020000Z-k7ib"
	for line, want := range map[string]string{
		"restore --profile prod":                      "s3://b/prod?region=x",
		"--profile prod restore " + id:                "s3://b/prod/" + id + "?region=x",
		"restore one.db --profile prod":               "one.db",
		"restore typo --profile prod":                 "typo",
		"resume --profile prod":                       "",
		"list":                                        "top",
		"extract --to out --profile local":            "backups",
		"get deploy web --profile local":              "backups deploy web",
		"get deploy/web --profile local":              "backups deploy/web",
		"get deployments.apps --profile local":        "backups deployments.apps",
		"get backups pods --profile local":            "backups pods",
		"get one.db pods --profile local":             "one.db pods",
		"get ./typo pods --profile local":             "./typo pods",
		"get other pods":                              "other pods",
		"put-back -n shop --profile local":            "backups",
		"put-back --prefix / --profile local":         "backups",
		"diff " + id + " " + id + " --profile local":  "backups/" + id + " backups/" + id,
		"pin " + id + " --profile local":              "backups/" + id,
		"undo --since 1h deploy --profile local":      "backups deploy",
		"history backups/" + id + " --profile local ": "backups/" + id,
	} {
		if got := strings.Join(mustParse(t, line).arguments(), " "); got != want {
			t.Errorf("%s: got %q; want %q", line, got, want)
		}
	}
	for line, want := range map[string]string{
		"restore --yes":             "without --profile (one of: api, empty, local, prod)",
		"put-back -n shop":          "needs a BACKUP",
		`restore "" --profile prod`: "needs a BACKUP",
		"pin --profile prod":        "needs a BACKUP",
		"status --profile prd":      `has no profile "prd"; it has: api, empty, local, prod`,
		"list x --all-profiles":     "unexpected argument",
	} {
		if _, err := parse(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want %q", line, err, want)
		}
	}
}

func TestAProfileComesBeforeAVariable(t *testing.T) {
	withProfiles(t)
	t.Setenv("ETCD_RESTORE_NODE", "left-over")
	t.Setenv("ETCD_RESTORE_PROFILE", "prod")
	for line, want := range map[string][]string{
		"status": {"prod-0", "shared"}, "status --node typed": {"typed", "shared"}, "status --profile local": {"left-over", "own"},
	} {
		in := mustParse(t, line)
		if got := append(value[[]string](in, flagNode), value[string](in, "ssh-user")); !slices.Equal(got, want) {
			t.Errorf("%s: got %v; want %v", line, got, want)
		}
	}
	t.Setenv("ETCD_RESTORE_TO", "left-over")
	if in := mustParse(t, "put-back --profile api -n shop"); in.namesMasters() || in.argument != "top" {
		t.Errorf("a variable redirects the profile to %v and %s", value[[]string](in, flagNode), in.argument)
	}
	var open backup.OpenOptions
	if err := (&pointOptions{label: "nightly"}).choose(mustParse(t, "inspect --profile api"), &open); err != nil || open.Label != "" {
		t.Errorf("the profile's label chooses a backup: %v", err)
	}
	if got := run(t, "rollback"); !strings.Contains(got.stderr, "Using the profile prod") {
		t.Errorf("got %+v", got)
	}
}

func TestHintsKeepTheProfile(t *testing.T) {
	withProfiles(t)
	in := mustParse(t, "put-back --profile local -n shop")
	for _, hint := range []string{in.accessFlags(), in.etcdFlags(), in.commandAsTyped(), in.otherCommand("undo", "")} {
		if !strings.Contains(hint, "--profile local") {
			t.Errorf("got %q", hint)
		}
	}
	if got := in.subject("prod"); got != "Cluster prod, profile local: " {
		t.Errorf("got %q", got)
	}
}

func TestATypedAnchorAddsToTheConfiguredOne(t *testing.T) {
	store, err := filepath.Abs("../../internal/backup/testdata/signed-1")
	if err != nil {
		t.Fatal(err)
	}
	isolate(t)
	config := writeFile(t, "config", "trust: sha256:b53b182e7f0fa8eecab2cc1e890aec72593851d8e390c8299ae1edd9a14511a6")
	line := "verify " + store + " --trust " + strings.Repeat("0", 64)
	if alone, both := run(t, line), run(t, line+" --config "+config); alone.code != outcome.Refused || both.code != 0 {
		t.Errorf("got %+v and %+v", alone, both)
	}
}

func TestExtractWritesIntoNoStoreThatWasNotTyped(t *testing.T) {
	withProfiles(t)
	if err := os.CopyFS(".", fstest.MapFS{"top/20260301T020000Z-k7ib/snapshot.db.zst": {}, "renamed/monday/manifest.json": {}}); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		variable, flags string
		refused         bool
	}{
		{"", "--profile local", true}, {"plain", "--profile local", true}, {"", "", true}, {"renamed", "", true},
		{"plain", "", false}, {"deploy", "--profile empty", false}, {"", "--profile local --to top", false},
	} {
		t.Setenv("ETCD_RESTORE_TO", c.variable)
		if got := run(t, "extract one.db "+c.flags); (got.code == outcome.Usage) != c.refused || strings.Contains(got.stderr, "--to DIR") != c.refused {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
