package main

import (
	"cmp"
	goflag "flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/checks"
)

var update = goflag.Bool("update", false, "write docs/reference.md")

const regenerate = "go test ./cmd/etcd-restore -run Reference -update"

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/reference.md"
	want := reference()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(path); err != nil || string(got) != want {
		t.Errorf("docs/reference.md is stale (%v); run: %s", err, regenerate)
	}
}

var otherVariables = []term{
	{"ETCDCTL_PASSWORD", "the password of --user"},
	{"KUBECONFIG", "the default of --kubeconfig; ignored when a master is named"},
	{"SSH_AUTH_SOCK", "the SSH agent"},
	{"TMPDIR", "where temporary copies of the database go"},
	{"NO_COLOR", "any value turns colour off"},
	{"TERM", "dumb turns colour and progress bars off"},
}

type markdown struct{ strings.Builder }

func (m *markdown) paragraph(format string, args ...any) { fmt.Fprintf(m, "\n"+format+"\n", args...) }

func (m *markdown) row(cells ...string) {
	for _, cell := range cells {
		m.WriteString("| " + strings.ReplaceAll(cell, "|", `\|`) + " ")
	}
	m.WriteString("|\n")
}

func (m *markdown) header(titles ...string) {
	m.WriteString("\n")
	m.row(titles...)
	m.WriteString(strings.Repeat("|---", len(titles)) + "|\n")
}

func (m *markdown) terms(title string, terms []term) {
	m.header(title, "Meaning")
	for _, t := range terms {
		m.row(code(t.name), marked(t.meaning))
	}
}

func (m *markdown) options(options settings) {
	m.header("Flag", "Meaning", "Default", "Variable")
	for _, o := range options {
		variables := code(variableOf(o.name()))
		if etcdctl, ok := etcdctlVariables[o.name()]; ok {
			variables += ", " + code(etcdctl)
		}
		m.row(code(o.form()), marked(o.GetUsage()), code(o.defaultText()), variables)
	}
}

func code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}

var flagInProse = regexp.MustCompile(`--[a-z][a-z-]*|~/\S+`)

func marked(prose string) string { return flagInProse.ReplaceAllStringFunc(prose, code) }

func link(title string) string {
	anchor := regexp.MustCompile(`[^a-z -]`).ReplaceAllString(strings.ToLower(title), "")
	return fmt.Sprintf("[%s](#%s)", title, strings.ReplaceAll(anchor, " ", "-"))
}

func has(options settings, wanted *setting) bool {
	return slices.ContainsFunc(options, func(o *setting) bool { return definition(o) == definition(wanted) })
}

// sharedOptions are those that several commands have in the same form.
func sharedOptions() (shared settings) {
	var seen settings
	for _, c := range commands() {
		for _, o := range c.settings() {
			if has(seen, o) && !has(shared, o) && differsFor[c.name+" --"+o.name()] == "" {
				shared = append(shared, o)
			}
			seen = append(seen, o)
		}
	}
	return shared
}

func (m *markdown) command(c command, shared settings) {
	m.paragraph("### %s", c.name)
	m.paragraph("%s", code(c.synopsis()))
	m.paragraph("%s %s", sentence(c.summary), marked(c.help))
	if own := slices.DeleteFunc(c.settings(), func(o *setting) bool { return has(shared, o) }); len(own) > 0 {
		m.options(own)
	}
	var names []string
	for _, group := range shared.byGroup() {
		// A group is named if the command has each of its flags, perhaps in a form of its own.
		complete := group[0].GetCategory() != "" && !slices.ContainsFunc(group, func(o *setting) bool {
			return !slices.ContainsFunc(c.settings(), func(own *setting) bool { return own.name() == o.name() })
		})
		if complete {
			names = append(names, link(group[0].GetCategory()))
		}
		for _, o := range group {
			if !complete && has(c.settings(), o) {
				names = append(names, code(dashed(o.name())))
			}
		}
	}
	if len(names) > 0 {
		m.paragraph("Shared flags: %s.", strings.Join(names, ", "))
	}
}

func reference() string {
	var m markdown
	fmt.Fprintf(&m, "# Reference\n\n<!-- Generated from the code. Do not edit; run: %s -->\n", regenerate)
	m.paragraph("`%s`. `--help` adds examples, and `--version` prints the version.\n"+
		"[Commands](commands.md) explains settings, SSH, checks and JSON.", programForm)
	m.header("Job", "Commands")
	for _, g := range commandGroups() {
		var links []string
		for _, c := range g.commands {
			links = append(links, link(c.name))
		}
		m.row(g.title, strings.Join(links, ", "))
	}
	m.terms("Argument", append(slices.Clone(argumentTerms),
		term{"DURATION", "a length of time, such as `90s`, `5m`, `12h`, `30d` or `2w`. A bare number is seconds, but the `keep` flags refuse that, and minutes"},
		term{"TIME", "a moment, such as `\"2026-03-01 14:05\"` or `\"10m ago\"`"},
		term{"VALUE,...", "the flag repeats, or takes a comma list"}))
	shared := sharedOptions()
	m.paragraph("## Commands")
	for _, c := range commands() {
		m.command(c, shared)
	}
	m.paragraph("## Shared flags")
	for _, group := range shared.byGroup() {
		m.paragraph("### %s", cmp.Or(group[0].GetCategory(), "Single flags"))
		m.options(group)
		if group[0].GetCategory() == "" {
			m.paragraph("`--waive` takes these [checks](commands.md#checks): `%s`.", strings.Join(checks.Waivable(), "`, `"))
		}
	}
	m.paragraph("## Other variables")
	m.terms("Variable", otherVariables)
	m.paragraph("## Exit codes")
	m.terms("Code", exitCodes)
	return m.String()
}
