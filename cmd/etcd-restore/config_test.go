package main

import (
	"encoding/binary"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
)

const plainConfig = "node:\n  - a\n  - admin@b:2222\nssh-user: 007\nssh-timeout: 20\nssh-key: ~/key\ndry-run: true\n"

func inUTF16(order binary.AppendByteOrder, text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + text)) {
		encoded = order.AppendUint16(encoded, unit)
	}
	return string(encoded)
}

func savedConfigs() map[string]string {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(plainConfig) }
	return map[string]string{
		"plain":            plainConfig,
		"CRLF":             replace("\n", "\r\n"),
		"byte-order mark":  "\ufeff" + plainConfig,
		"UTF-16LE":         inUTF16(binary.LittleEndian, replace("\n", "\r\n")),
		"UTF-16BE":         inUTF16(binary.BigEndian, plainConfig),
		"no last newline":  strings.TrimSpace(plainConfig),
		"quoted":           replace("007", `"007"`, "20", "'20'", "true", `"True"`),
		"flow list":        replace("\n  - a\n  - admin@b:2222", ` [a, "admin@b:2222"]`),
		"comma list":       replace("\n  - a\n  - admin@b:2222", " a, admin@b:2222"),
		"block scalar":     replace("007", "|\n  007"),
		"comments":         "# nightly\n---\n" + replace("\n", "  # why\n") + "---\n",
		"another's option": plainConfig + "uncordon: none\n",
		"JSON":             `{"node": ["a", "admin@b:2222"], "ssh-user": "007", "ssh-timeout": 20, "ssh-key": "~/key", "dry-run": true}`,
	}
}

func TestConfigAsPeopleSaveIt(t *testing.T) {
	home := isolate(t)
	want := []any{[]string{"a", "admin@b:2222"}, "007", 20 * time.Second, filepath.Join(home, "key"), true}
	for name, text := range savedConfigs() {
		in, err := parse(t, "backup --config "+writeFile(t, "config", text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if got := []any{value[[]string](in, "node"), value[string](in, "ssh-user"), value[time.Duration](in, "ssh-timeout"), value[string](in, "ssh-key"), value[bool](in, "dry-run")}; !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v; want %v", name, got, want)
		}
	}
}

func TestConfigErrorsNameTheLine(t *testing.T) {
	for text, want := range map[string]string{
		"to: a\ndry_run: true\n":                                        "line 2: dry_run: there is no such setting",
		"to: a\n--node: a\n":                                            "line 2: --node: there is no such setting",
		"to: a\nconfig: other\n":                                        "line 2: config: there is no such setting",
		"to: a\nprofile: prod\n":                                        "line 2: profile: a file cannot choose",
		"profiles:\n- prod\n":                                           "line 2: expected lines of the form PROFILE",
		"profiles:\n  prod:\n  to: a\n":                                 "line 3: expected lines of the form FLAG: VALUE, indented",
		"profiles:\n  a:\n  a:\n":                                       "line 3: a: there is already a profile",
		"profiles:\n  a b:\n":                                           `line 2: "a b" is not a name`,
		"profiles:\n  a:\n    too: b\n":                                 "line 3: too: there is no such setting",
		"output: json\n\no: text\n":                                     "line 3: o: this key is already set on line 1",
		"to: a\n---\nto: b\n":                                           "line 3: to: this key is already set",
		"to: a\ndry-run:\n":                                             "line 2: dry-run: expected a value",
		"to: a\nnode:\n  host: a\n":                                     "line 2: node: expected a value",
		"\nnode=a\n":                                                    "line 2: expected lines of the form",
		"to: a\nnode:\n\t- a\n":                                         "line 3: ",
		"to: a\nssh-user: caf\xe9\nnode: a\n":                           "line 2: ",
		"to: a\nnode: *absent\n":                                        "line 2: ",
		"to: a\nnode: [a, b\n":                                          "line 2: ",
		"to: a\nnode:\n  - a\n - b\n":                                   "line 4: ",
		"to: a\nnode: a\nssh-user: b\n- c\n":                            "line 4: ",
		"to: a\nssh-key: \"C:\\Users\\me\"\n":                           "line 2: ",
		"node: [a,\n  b]\nto: a\n  jump: b\n":                           "line 4: ",
		"node: [a,\n  b]\nto: a\njump: [b,\n":                           "line 4: ",
		inUTF16(binary.LittleEndian, "to: a\nnode: *absent\njump: b\n"): "line 2: ",
	} {
		if _, err := parseConfig([]byte(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v; want %q", text, err, want)
		}
	}
}

func FuzzParseConfig(f *testing.F) {
	for _, text := range savedConfigs() {
		f.Add([]byte(text))
	}
	f.Add([]byte(profileConfig))
	f.Add([]byte("node: &a [x]\nwithout: *a\n"))
	known, namesLine := knownSettings(), regexp.MustCompile(`^line [1-9]\d*: `)
	f.Fuzz(func(t *testing.T, text []byte) {
		config, err := parseConfig(text)
		if err != nil && !namesLine.MatchString(err.Error()) {
			t.Fatalf("no line in: %v", err)
		}
		for name, entry := range config.entries {
			if known[name].name() != name || entry.line < 1 || len(entry.values) == 0 {
				t.Fatalf("got %s: %+v", name, entry)
			}
		}
	})
}
