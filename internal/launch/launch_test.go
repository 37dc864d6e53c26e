package launch

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

func describe(s Settings) string {
	if err := s.Unresolved("name", "data-dir"); err != nil {
		return err.Error()
	}
	return fmt.Sprint(s.Flags(), s.Through)
}

func inShell(script string, parameters ...string) Command {
	return Command{Words: append([]string{"/bin/sh", "-euo", "pipefail", "-c", script}, parameters...), Env: map[string]string{"IP": "10.0.0.1"}}
}

var scripts = map[string]string{
	"exec etcd --name=a \\\n  --data-dir /d 2>&1 >>/log":                                    "map[data-dir:/d name:a]",
	`N='a b'; /usr/bin/etcd-v3.5.1 "--name=$N" --url=https://${IP}:2380 | tee /log`:         "map[name:a b url:https://10.0.0.1:2380]",
	`export ETCD_NAME=a; ETCD_PROXY=off; mkdir -p /d && ETCD_DATA_DIR=/d nice -n 5 etcd`:    "map[data-dir:/d name:a]",
	`set -a; ETCD_NAME=a; set +a; ETCD_DATA_DIR=/d; exec env ETCD_WAL_DIR=/w etcd`:          "map[name:a wal-dir:/w]",
	`FLAGS="--name=a --data-dir=/d"; etcd --version; etcd $FLAGS`:                           "map[data-dir:/d name:a]",
	`if [ -e /x ]; then echo etcd; fi; GOMAXPROCS=$(nproc) etcd --name=a --token=$(cat /t)`: "map[name:a token:$(cat /t)]",
	`etcd --name=$(hostname -s)`:                      "takes --name from $(hostname -s)",
	`etcd --name $HOSTNAME`:                           "takes --name from $HOSTNAME",
	`etcd --name=a $EXTRA`:                            "takes flags from $EXTRA",
	`N=a; [ -e /x ] || N=b; etcd --name=$N`:           "takes --name from $N",
	`if true; then export ETCD_DATA_DIR=/d; fi; etcd`: "takes --data-dir from $ETCD_DATA_DIR",
	`. /etc/etcd.env; etcd`:                           `uses "."`,
	`while true; do etcd --name=a; done`:              "runs etcd in a condition, a loop or a function",
	`sleep 1`:                                         "no plain command that runs etcd",
	`etcd "--name`:                                    "cannot be parsed",
	`export ETCD_NAME=; etcd --name=a`:                "has both --name and ETCD_NAME",
	`ETCD_CONFIG_FILE=/c ETCD_NAME=b etcd --name=a`:   "map[config-file:/c]",
}

func TestShellScripts(t *testing.T) {
	for script, want := range scripts {
		if got := describe(Resolve(Etcd, inShell(script))); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", script, got, want)
		}
	}
}

func TestCommands(t *testing.T) {
	for _, c := range []struct {
		program string
		command Command
		want    string
	}{
		{Etcd, inShell(`exec "$0" "$@"`, "etcd", "--name", "a b"), "map[name:a b]"},
		{Etcd, Command{Words: []string{"sh", "-c", "etcd $UNSET --name=a$UNSET"}, EnvIsComplete: true}, "map[name:a]"},
		{Etcd, Command{Words: []string{"-name=a"}, Env: map[string]string{"ETCD_WAL_DIR": "", "ETCD_proxy": "on"}}, "map[name:a]"},
		{Etcd, Command{Words: []string{"/usr/bin/docker", "run", "--name=box", "etcd", "--data-dir=/d"}}, "map[data-dir:/d]/usr/bin/docker"},
		{"kube-apiserver", Command{Words: []string{"go-runner", "--log-file=/l", "kube-apiserver", "--etcd_servers=a", "--etcd-servers", "b", "--v=1", "--v=2"}}, "map[etcd-servers:a,b v:2]"},
	} {
		if got := describe(Resolve(c.program, c.command)); got != c.want {
			t.Errorf("%v\n got %s\nwant %s", c.command, got, c.want)
		}
	}
}

const configText = "\ufeff# ours\r\nname: 1\r\nData-Dir: /d\r\nquota-backend-bytes: 8589934592\r\ndiscovery-srv: example.com\r\npeer-transport-security: {cert-file: /p.crt, client-cert-auth: yes}\r\n"

func TestAConfigFileReplacesEverything(t *testing.T) {
	s := Resolve(Etcd, Command{Words: []string{"etcd", "--wal-dir=/w", "--config-file", "/c"}, Env: map[string]string{"ETCD_PROXY": "on"}})
	const want = "map[config-file:/c data-dir:/d discovery-srv:example.com name:1 peer-cert-file:/p.crt peer-client-cert-auth:true quota-backend-bytes:8589934592]"
	if got := describe(s.WithConfig([]byte(configText))); got != want {
		t.Errorf("got %s", got)
	}
	if got := describe(s.WithConfig([]byte("name: [a"))); !strings.Contains(got, "/c, which etcd cannot parse") {
		t.Errorf("got %s", got)
	}
	const join = Join("a=https://a:2380")
	joining, err := join.Config([]byte(configText))
	if got, want := s.WithConfig(joining).Flags(), join.Applied(s.WithConfig([]byte(configText)).Flags()); err != nil || !maps.Equal(got, want) {
		t.Errorf("set to join, the file gives %v, want %v: %v", got, want, err)
	}
}

func FuzzShellScript(f *testing.F) {
	for script := range scripts {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		s := Resolve(Etcd, inShell(script))
		if s.Err == nil && (len(s.Command.Words) == 0 || s.Through == "" && !isProgram(s.Command.Words[0], Etcd)) {
			t.Errorf("%q starts %q", script, s.Command.Words)
		}
		_, _ = Join("a=b").Script(script)
	})
}
