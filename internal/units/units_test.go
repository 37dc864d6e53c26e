package units

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

type host map[string]string

func (h host) ReadFiles(_ context.Context, _ int, paths ...string) (files []nodes.File, _ error) {
	for name, text := range h {
		if slices.Contains(paths, name) || slices.Contains(paths, path.Dir(name)) {
			files = append(files, nodes.File{Path: name, Data: []byte(text)})
		}
	}
	return files, nil
}

func (h host) load(t *testing.T, name string) Unit {
	t.Helper()
	reader := Reader{From: h, Hostname: func(context.Context) (string, error) { return "db.example.com", nil }}
	unit, err := reader.Load(t.Context(), name, launch.Etcd)
	if err != nil {
		t.Fatal(err)
	}
	return unit
}

const own = AdminFolder + "/etcd.service"

var environments = map[string]string{
	"A=b c  \r\n  B = 'x # y' \"z\"\n":              "map[A:b c B:x # yz]",
	"# A=b\n; B=c\nexport C=d\nD\nE=$A # kept\n":    "map[E:$A # kept]",
	"A=\"one \\\ntwo\nthree \\$ \\q\"\nB=a\\\nb\\ ": "map[A:one two\nthree $ \\q B:ab ]",
	"A=b\"c\"\nA2=\nB='open\nC=d":                   "map[A:b\"c\" A2: B:open\nC=d]",
}

func TestEnvironmentFiles(t *testing.T) {
	for text, want := range environments {
		if got := fmt.Sprint(ParseEnvironment([]byte(text))); got != want {
			t.Errorf("%q\n got %q\nwant %q", text, got, want)
		}
	}
}

var services = map[string]string{
	"ExecStart=/bin/etcd \\\n  --name a \\\n# not this\n  --data-dir=\"/a b\"\\x21":                                                               "map[data-dir:/a b! name:a]",
	"Environment=\"A=--name 'x y'\" B=/d\nExecStart=-@/bin/etcd argv0 $A $UNSET --data-dir=${B}/$$B$B":                                            "map[data-dir:/d/$B$B name:x y]",
	"Environment=ETCD_NAME=%l ETCD_DATA_DIR=%S/%p%%\nExecStart=/bin/etcd":                                                                         "map[data-dir:/var/lib/etcd% name:db]",
	"Environment=ETCD_NAME=old ETCD_WAL_DIR=/w\nEnvironmentFile=/env\nEnvironmentFile=-/none\nUnsetEnvironment=ETCD_WAL_DIR\nExecStart=/bin/etcd": "map[name:filed]",
	"EnvironmentFile=/env\nExecStart=/bin/bash -c \"GOMAXPROCS=$(nproc) /bin/etcd --data-dir=\\\"/${ETCD_NAME}\\\"\"":                             "map[data-dir:/filed name:filed]",
	"WorkingDirectory=/etc\nExecStart=/bin/etcd --name=ignored --config-file etcd.yaml":                                                           "map[config-file:etcd.yaml name:configured]",
	"ExecStart=/bin/etcd --name=%m":              "takes --name from %m",
	"EnvironmentFile=/none\nExecStart=/bin/etcd": "/none, which is missing",
	"EnvironmentFile=/odd\nExecStart=/bin/etcd":  "a comment ends in a backslash",
	"EnvironmentFile=-/e*\nExecStart=/bin/etcd":  "the pattern /e*",
	"ExecStart=/bin/etcd --config-file=/none":    "/none, which is missing",
	"ExecStart=/bin/etcd 'a":                     "quotes are not closed",
	"ExecStart=/bin/etcd\nExecStart=/bin/etcd":   "has 2 ExecStart commands",
	"[Unit]\nExecStart=/bin/etcd":                "has 0 ExecStart commands",
}

func hostWith(service string) host {
	return host{own: "\ufeff[Service]\r\n" + service, "/env": "ETCD_NAME=filed", "/odd": "# old=a,\\\nETCD_NAME=b", "/etc/etcd.yaml": "name: configured"}
}

func TestSettingsOfAUnit(t *testing.T) {
	for service, want := range services {
		unit := hostWith(service).load(t, "etcd.service")
		got := fmt.Sprint(unit.Flags())
		if err := unit.Unresolved("name"); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", service, got, want)
		}
	}
}

func TestWhichFilesMakeAUnit(t *testing.T) {
	sets := func(variable string) string { return "[Service]\nEnvironment=ETCD_" + variable }
	unit := host{
		"/usr/lib/systemd/system/etcd-main@.service":           "[Service]\nExecStart=/bin/other",
		AdminFolder + "/etcd-main@.service":                    "[Service]\nExecStart=/bin/etcd --name=%i",
		"/usr/lib/systemd/system/etcd-main@a.service.d/2.conf": sets("HIDDEN=1"),
		AdminFolder + "/etcd-main@a.service.d/2.conf":          sets("ORDER=2"),
		AdminFolder + "/etcd-main@a.service.d/3.conf.rpmsave":  sets("ORDER=3"),
		"/usr/lib/systemd/system/etcd-.service.d/1.conf":       sets("ORDER=1 ETCD_PREFIX=1"),
		joiningFile("etcd-main@a.service"):                     sets("OURS=1"),
		"/usr/lib/systemd/system/service.d/9.conf":             "[Service]\nDynamicUser=yes",
	}.load(t, "etcd-main@a.service")
	if got := fmt.Sprint(unit.Flags(), unit.Joins, unit.Parked, " ", unit.Isolation); got != "map[name:a order:2 prefix:1] true false DynamicUser" {
		t.Errorf("got %s", got)
	}
}

func TestAUnitThatJoinsKeepsItsOtherSettings(t *testing.T) {
	const join = launch.Join(`a%b$c"d=https://a:2380`)
	for _, service := range []string{
		"Environment=ETCD_INITIAL_CLUSTER_STATE=new ETCD_DISCOVERY_SRV=example.com ETCD_NAME=a\nExecStart=/bin/etcd",
		"ExecStart=+/bin/etcd --initial-cluster a=b -initial-cluster-state=new '--name=a 100%%' --initial-cluster-token=stays",
		"ExecStart=/bin/sh -c 'ETCD_NAME=a ETCD_INITIAL_CLUSTER=a=b exec /bin/etcd'",
	} {
		h := hostWith(service)
		before := h.load(t, "etcd.service")
		var err error
		h[own+".d/as-if-not-ours.conf"], err = before.Joining(join)
		if after := h.load(t, "etcd.service"); err != nil || after.Err != nil || after.prefix != before.prefix || !maps.Equal(after.Flags(), join.Applied(before.Flags())) {
			t.Errorf("%s\ngives %v: %v, %v", service, after.Flags(), err, after.Err)
		}
	}
}

func FuzzUnit(f *testing.F) {
	for service := range services {
		for environment := range environments {
			f.Add(service, environment)
		}
	}
	f.Fuzz(func(t *testing.T, service, environment string) {
		h := hostWith(service)
		h["/env"] = environment
		if unit := h.load(t, "etcd.service"); !unit.SameSettings(h.load(t, "etcd.service")) {
			t.Errorf("two readings of %q differ", service)
		}
		words, err := splitWords(strings.NewReplacer("%%", "%", "$$", "$").Replace(quoteWord(environment)), unescapeLikeC)
		if err != nil || !slices.Equal(words, []string{environment}) {
			t.Errorf("the word %q comes back as %q: %v", environment, words, err)
		}
	})
}
