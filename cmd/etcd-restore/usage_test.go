package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

func TestFlagsWorkAnywhere(t *testing.T) {
	isolate(t)
	for _, line := range []string{
		"restore x.db --dry-run --node a --node b",
		"restore --dry-run --node a,b x.db",
		"restore --node=a x.db --dry-run --node b",
		"--dry-run --node a restore x.db --node b",
		"--node a,b --dry-run restore x.db",
		"--keep-cordoned status restore --node a,b --dry-run -- x.db",
	} {
		in := mustParse(t, line)
		if in.command.name != "restore" || in.argument != "x.db" || !value[bool](in, "dry-run") || strings.Join(value[[]string](in, "node"), " ") != "a b" {
			t.Errorf("%s: got %s %q with %v", line, in.command.name, in.argument, in.settings.shellText())
		}
	}
	for _, argument := range []string{"-", "help", "list"} {
		if in := mustParse(t, "restore "+argument+" --dry-run"); in.argument != argument || !value[bool](in, "dry-run") {
			t.Errorf("%s: got %q with %v", argument, in.argument, in.settings.shellText())
		}
	}
}

func TestWrongUsageEndsBeforeAnyConnection(t *testing.T) {
	isolate(t)
	address, calls := countingServer(t)
	for line, want := range map[string]string{
		"":                                  "no command was given",
		"restor x.db --node HOST":           "perhaps you meant restore",
		"--node HOST nope":                  `"nope" is not a command`,
		"restore --node HOST --yes":         "restore needs a BACKUP",
		"restore x.db --node HOST --dryrun": "no flag --dryrun\nhint:  perhaps you meant --dry-run;",
		"restore x.db --nod HOST":           "perhaps you meant --node;",
		"restore x.db --node HOST --force":  "no flag --force\nhint:  see: ",
		"backup ./backups --node HOST":      "etcd-restore backup --to STORE",

		"restore x.db --node HOST --yes true --dry-run":              `unexpected argument "true"`,
		"restore x.db --node HOST --yes --ssh-key --dry-run":         "--dry-run looks like a flag",
		"restore x.db --node HOST --yes --without --dry-run":         "--dry-run looks like a flag",
		"restore x.db --node HOST --yes -- --dry-run":                `unexpected argument "--dry-run"`,
		"restore x.db --node HOST --yes \u2014dry-run":               "unexpected argument",
		"restore x.db --node HOST --yes=":                            "--yes: the value is empty",
		"restore x.db --node HOST --yes --ssh-key":                   "needs an argument",
		"restore x.db --node HOST --yes --uncordon some":             "not one of: all, masters, none",
		"restore x.db --node HOST --yes --timeout soon":              "not a length of time",
		"restore x.db --node HOST --yes --timeout 0":                 "not a length of time",
		"restore x.db --node HOST --yes --waive backup":              "cannot be waived",
		"restore x.db --node HOST --yes --waive runtime":             "cannot be waived",
		"restore x.db --node HOST --yes --waive quota,all":           `"all" cannot be waived`,
		"restore x.db --node HOST, --yes":                            "the value is empty",
		"restore x.db --yes":                                         "name a master",
		"restore x.db --node HOST --waive excluded-stopped":          "cannot be waived",
		"restore x.db --node HOST":                                   "no terminal",
		"restore x.db --node HOST --yes=false":                       "no terminal",
		"resume --node HOST":                                         "no terminal",
		"rollback --node HOST":                                       "no terminal",
		"cleanup --node HOST":                                        "no terminal",
		"rollback now --node HOST --yes":                             `unexpected argument "now"`,
		"backup --node HOST":                                         "--to STORE",
		"backup --node HOST --to a --to ./a":                         "is named twice",
		"extract a --to a --to b":                                    "--to is given more than once",
		"backup --node HOST --to ftp://bucket":                       "a URL starts with s3://",
		"backup --node HOST --to a --to s3://b?endpoint=http://HOST": "--unencrypted",
		"follow --node HOST --to s3://b?endpoint=http://HOST":        "--unencrypted",
		"backup --node HOST --to a --cacert ca.crt":                  "works only with --endpoints",
		"backup --node HOST --to a --config absent.yaml":             "--config: open absent.yaml",
		"prune a --keep-within 30":                                   "several ways",
		"prune a --keep-within 6m":                                   "several ways",
		"prune a --keep-within 1w5m7d":                               "several ways",
		"backup --to a":                                              "name a master",
		"backup --endpoints ftp://HOST --to a":                       "is not an address",
		"backup --endpoints HOST --to a --cert client.crt":           "--cert and --key must be given together",
		"backup --endpoints HOST --to a --cacert absent.crt":         "--cacert",
		"backup --endpoints HOST --to a --user root":                 "ETCDCTL_PASSWORD",
		"get x.db":                        "get needs a TYPE",
		"history a cm b c":                `unexpected argument "c"`,
		"undo a --since 1h -n a,,b":       "empty",
		"undo a --node HOST --yes":        "say what to undo",
		"undo a --revisions 9..8":         "earlier revision comes first",
		"undo a --revisions 8 --since 1h": "not both",
		"undo a b --by helm":              "need a change log",
		"get x.db pods/a b":               "each object as TYPE/NAME",
		"get x.db pods -n a -A":           "not both",
		"get x.db pods -l a=b=c":          "--selector",
		"get x.db pods -owide":            "not one of: text, yaml, json, name",
		"diff x.db":                       "say what to compare with",
		"diff x.db y.db --node HOST":      "not both",
		"diff x.db y.db -n a -A":          "give -n or -A",
		"diff - -":                        "only one BACKUP",

		"put-back x.db -n a --dry-run=server":                     "--dry-run takes no value",
		"put-back x.db --node HOST --yes":                         "say what to put back",
		"put-back x.db -n a --node HOST":                          "no terminal",
		"put-back x.db -n a --yes":                                "say how to reach the API",
		"put-back x.db -n a --yes --kubeconfig absent":            "the kubeconfig absent",
		"put-back x.db -n a --yes --kubeconfig a --node HOST":     "not both",
		"put-back x.db -n a --yes --node HOST --to-namespace a":   "the namespace itself",
		"put-back x.db -n a --yes --node HOST --to-namespace A/b": "--to-namespace",

		"verify a --at noon":                    "is not a time",
		"verify a --at latest --revision 1":     "not both",
		"verify a --revision 0":                 "is not a revision",
		"verify a --lineage b":                  "works only with --at",
		"verify - --at latest":                  "standard input",
		"follow --node HOST --to a --to b":      "one store",
		"follow --node HOST --to a --max-lag 0": "not a length of time",

		"extract x.db":                  "--to DIR",
		"extract x.db --to s3://bucket": "not a URL",
		"list a b":                      `unexpected argument "b"`,
		"list a -o yaml":                "not one of: text, json",
		"status --node HOST --sudo-password-file absent.text": "--sudo-password-file",
	} {
		got := run(t, strings.ReplaceAll(line, "HOST", address))
		if got.code != outcome.Usage || got.stdout != "" || !strings.Contains(got.stderr, want) || !strings.Contains(got.stderr, "hint:") {
			t.Errorf("%s: got %+v; want exit 2, %q and a hint", line, got, want)
		}
		if calls.Swap(0) > 0 {
			t.Errorf("%s: it connected", line)
		}
	}
	for _, line := range []string{"backup --to a --node ", "backup --to a --endpoints "} {
		if got := run(t, line+address); got.code != outcome.Failed || calls.Swap(0) == 0 {
			t.Errorf("%s: a right line was not seen to connect: %+v", line, got)
		}
	}
}

func TestJSONIsOneDocumentWhateverHappens(t *testing.T) {
	isolate(t)
	address, _ := countingServer(t)
	check := func(line string, want outcome.Code) {
		t.Helper()
		got := run(t, line)
		var document struct {
			Error struct {
				Message  string
				ExitCode outcome.Code
			}
		}
		err := json.Unmarshal([]byte(got.stdout), &document)
		if err != nil || got.code != want || document.Error.ExitCode != want || (document.Error.Message == "") != (want == outcome.Done) {
			t.Errorf("%s: got %+v (%v); want one document and exit %d", line, got, err, want)
		}
	}
	check("list . -o json", outcome.Done)
	check("-w json list .", outcome.Done)
	check("list absent --output=json", outcome.Refused)
	check("backup -o json --to a --endpoints "+address, outcome.Failed)
	check("list . --nope -o json", outcome.Usage)
	check("-o json nope", outcome.Usage)
	check("verify x --waive nope -o json", outcome.Usage)
	check("verify - -o json", outcome.Refused)
	check("verify absent --config "+writeFile(t, "config", "output: json"), outcome.Refused)
	check("list . --config "+writeFile(t, "config", "max-age: soon\noutput: json"), outcome.Usage)
	t.Setenv("ETCD_RESTORE_OUTPUT", "json")
	check("list . --nope", outcome.Usage)
	if got := run(t, "list . --nope -o text"); got.stdout != "" {
		t.Errorf("the variable beat the flag: %+v", got)
	}
}
