package main

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/ui"
)

// helpWidth is fixed, since help is often read through a pager.
const helpWidth = 80

const (
	purpose     = "back up a Kubernetes control plane, and restore it"
	programForm = "etcd-restore COMMAND [ARGUMENT...] [FLAGS]"
)

type term struct{ name, meaning string }

const aboutSuspect = "A backup is suspect if it looks wrong, for example if it was taken without quorum, or half of the objects are missing."

const aboutRecords = "For a signed backup this must be signed too, so name a master, or give the certificate or the --sign-key that took the backup."

var argumentTerms = []term{
	{"STORE", "a folder, or a URL of s3://, gs:// or azblob://"},
	{"BACKUP", "one backup in a STORE; an etcd snapshot file, also compressed or archived; - for standard input; or a STORE, " +
		"which means its newest backup that is not suspect, or with --at or --revision a point in its change log. " + aboutSuspect},
}

var exitCodes = []term{
	{"0", "done"},
	{"1", "failed; the cluster is unchanged"},
	{"2", "wrong usage"},
	{"3", "a check refused, or found a fault; nothing was changed"},
	{"4", "stopped before the end: run resume or rollback, or the same put-back again"},
	{"5", "the data is restored, but a finishing step is not done, or the run paused as asked: run resume"},
}

const aboutSettings = "Every flag can also come from a variable, such as ETCD_RESTORE_SSH_USER, or from the configuration file. With --profile, the STORE comes from there too."

var firstExamples = []string{
	"backup --node master-0 --to ./backups",
	"doctor --node master-0",
	"put-back ./backups -n shop --node master-0",
	"restore ./backups --node master-0 --dry-run",
	"restore ./backups --node master-0",
}

// helpPage is text that fits helpWidth.
type helpPage struct{ strings.Builder }

func (p *helpPage) prose(label, text string) {
	for _, line := range ui.Wrap(text, helpWidth-len(label)) {
		p.WriteString(label + line + "\n")
		label = strings.Repeat(" ", len(label))
	}
}

// terms starts each meaning at a column, or on the next line if the name is in the way.
func (p *helpPage) terms(title string, column int, terms []term) {
	fmt.Fprintf(p, "\n%s:\n", title)
	for _, t := range terms {
		label := "  " + t.name
		if len(label)+2 > column {
			p.WriteString(label + "\n")
			label = ""
		}
		p.prose(fmt.Sprintf("%-*s", column, label), t.meaning)
	}
}

// examples breaks a long one before a flag, in the way that a shell reads as one line.
func (p *helpPage) examples(examples []string) {
	p.WriteString("\nExamples:\n")
	for _, example := range examples {
		parts := strings.Split(example, " --")
		line := "  etcd-restore " + parts[0]
		for _, flag := range parts[1:] {
			if len(line+" --"+flag+` \`) > helpWidth {
				p.WriteString(line + " \\\n")
				line = "     "
			}
			line += " --" + flag
		}
		p.WriteString(line + "\n")
	}
}

// overview is what the program's help and its manual page both end with.
func overview() string {
	var p helpPage
	p.terms("Arguments", 10, argumentTerms)
	p.examples(firstExamples)
	p.terms("Exit codes", 5, exitCodes)
	p.WriteString("\n")
	p.prose("", aboutSettings)
	return p.String()
}

func programHelp() string {
	var p helpPage
	fmt.Fprintf(&p, "etcd-restore: %s\n\nUsage: %s\n       etcd-restore [COMMAND] --help\n       etcd-restore --version\n", purpose, programForm)
	for _, g := range commandGroups() {
		var terms []term
		for _, c := range g.commands {
			terms = append(terms, term{c.name, c.summary})
		}
		p.terms(g.title, 18, terms)
	}
	return p.String() + overview()
}

func (c command) helpText() string {
	var p helpPage
	fmt.Fprintf(&p, "Usage: %s\n\n", c.synopsis())
	p.prose("", sentence(c.summary))
	p.WriteString("\n")
	p.prose("", c.help)
	if terms := c.argumentTerms(); len(terms) > 0 {
		p.terms("Arguments", 10, terms)
	}
	p.examples(c.examples)
	for _, group := range c.settings().byGroup() {
		var terms []term
		for _, s := range group {
			terms = append(terms, term{s.form(), s.described()})
		}
		p.terms(cmp.Or(group[0].GetCategory(), "Flags"), 29, terms)
	}
	return p.String()
}

func (c command) argumentTerms() []term {
	return slices.DeleteFunc(slices.Clone(argumentTerms), func(t term) bool { return !strings.Contains(c.argument, t.name) })
}

// byGroup puts the settings that have no group first, and the groups in the order in which they come.
func (all settings) byGroup() (groups []settings) {
	titles := []string{""}
	for _, s := range all {
		if !slices.Contains(titles, s.GetCategory()) {
			titles = append(titles, s.GetCategory())
		}
	}
	for _, title := range titles {
		if group := all.group(title); len(group) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// form is how the flag is typed, such as "-n, --namespace NAMESPACE". Its usage names the value in backquotes.
func (s *setting) form() string {
	var names []string
	for _, name := range slices.Concat(s.Names()[1:], s.Names()[:1]) {
		names = append(names, dashed(name))
	}
	form := strings.Join(names, ", ")
	if s.TakesValue() {
		form += " " + strings.Split(s.GetUsage(), "`")[1]
	}
	if s.takesCommaList() {
		form += ",..."
	}
	return form
}

// defaultText is "" if there is no default. It is right only until the flag is parsed.
func (s *setting) defaultText() string {
	switch value := s.Get().(type) {
	case string:
		return value
	case int:
		if value > 0 {
			return strconv.Itoa(value)
		}
	case time.Duration:
		if value > 0 {
			return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(value.String())
		}
	}
	return s.GetDefaultText()
}

func (s *setting) described() string {
	meaning := strings.ReplaceAll(s.GetUsage(), "`", "")
	if s.defaultText() == "" {
		return meaning
	}
	return meaning + " (default: " + s.defaultText() + ")"
}

func sentence(text string) string { return strings.ToUpper(text[:1]) + text[1:] + "." }

// asTemplate has the library print a finished page as it is. Its own templates do not wrap the flags in a group, and sort the groups by name.
func asTemplate(page string) string { return "{{" + strconv.Quote(page) + "}}" }
