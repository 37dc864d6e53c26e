package ui

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
)

// page builds text in which every value has been cleaned.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(clean(fmt.Sprintf(format, args...)) + "\n")
}

// labelled indents a text's later lines under its first, so that none can pass for a line of ours.
func (p *page) labelled(label, text string) {
	for line := range strings.SplitSeq(strings.TrimSpace(text), "\n") {
		p.line("%s%s", label, strings.ReplaceAll(line, "\t", " "))
		label = strings.Repeat(" ", len(label))
	}
}

// field is one row of a two-column list. An empty value gives no row.
func (p *page) field(name, value string) {
	if value != "" {
		p.line("  %-14s%s", name, value)
	}
}

// fieldWidth is what a field's value has of 80 columns.
const fieldWidth = 64

// wrapped is a field whose value is prose.
func (p *page) wrapped(name, text string) { p.prose(fmt.Sprintf("  %-14s", name), text) }

// prose fills 80 columns, with the later lines indented as far as the label.
func (p *page) prose(label, text string) {
	var line string
	for word := range strings.FieldsSeq(text) {
		if line != "" && len(label)+len(line)+1+len(word) > 80 {
			p.line("%s%s", label, line)
			label, line = strings.Repeat(" ", len(label)), ""
		}
		line = strings.TrimPrefix(line+" "+word, " ")
	}
	if line != "" {
		p.line("%s%s", label, line)
	}
}

func (p *page) table(rows [][]string) {
	w := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = clean(cell)
		}
		fmt.Fprintln(w, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
	}
	_ = w.Flush() // It writes to memory.
}

// some keeps a long list to one line. JSON has all of it.
func some(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%s and %d more (-o json lists all)", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func count(n int64, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(n) + " " + noun
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func age(t, now time.Time) string {
	if now.Sub(t).Abs() < time.Second {
		return "just now"
	}
	return humanize.RelTime(t, now, "ago", "from now")
}

// group gathers the items' names under each distinct key, in the order in which the keys first come.
func group[T any, K comparable](items []T, split func(T) (key K, name string)) (keys []K, names map[K][]string) {
	names = map[K][]string{}
	for _, item := range items {
		key, name := split(item)
		if _, seen := names[key]; !seen {
			keys, names[key] = append(keys, key), nil
		}
		if name != "" {
			names[key] = append(names[key], name)
		}
	}
	return keys, names
}
