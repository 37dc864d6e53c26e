package ui

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"syscall"
	"time"

	yaml "go.yaml.in/yaml/v2"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// ListOptions say how to print objects.
type ListOptions struct {
	// Format is text, yaml, json or name.
	Format string
	// Single prints the one object alone, not in a List.
	Single bool
	// Namespaces adds that column, and SeveralTypes puts the type before each name.
	Namespaces, SeveralTypes bool
	// AsOf is the time that ages count up to.
	AsOf time.Time
}

// Listing prints objects as kubectl does. It holds no more than one table's rows.
type Listing struct {
	ListOptions
	out io.Writer
	// onTerminal is false for a script, which gets YAML's values byte for byte.
	onTerminal bool
	added      int
	current    string
	rows       [][]string
}

// List makes the listing the command's whole result, so a failure adds no second JSON document.
func (u *UI) List(o ListOptions) *Listing {
	u.JSON = false
	return &Listing{ListOptions: o, out: u.Stdout, onTerminal: isTerminal(u.Stdout)}
}

// Add takes objects of one type after another.
func (l *Listing) Add(t objects.Type, o *objects.Object) (err error) {
	var text string
	switch l.Format {
	case "name":
		text = clean(t.Label(o.ID.Name)) + "\n"
	case "json":
		text, err = l.asJSON(o)
	case "yaml":
		text, err = l.asYAML(o)
	default:
		text = l.addRow(t, o)
	}
	if l.added++; err == nil {
		err = l.write(text)
	}
	return err
}

// errReaderGone ends a listing that nobody reads any more, as after head. It is no failure.
var errReaderGone = errors.New("the output is closed")

func (l *Listing) write(text string) error {
	_, err := io.WriteString(l.out, text)
	if errors.Is(err, syscall.EPIPE) {
		return errReaderGone
	}
	return err
}

// Close ends the table or the List.
func (l *Listing) Close() error {
	const restOfJSON = "],\n    \"kind\": \"List\",\n    \"metadata\": {\n        \"resourceVersion\": \"\"\n    }\n}\n"
	const restOfYAML = "kind: List\nmetadata:\n  resourceVersion: \"\"\n"
	var text string
	switch {
	case l.Format == "text":
		text = l.endTable()
	case l.Single:
	case l.Format == "json" && l.added == 0:
		text = startOfJSON + restOfJSON
	case l.Format == "json":
		text = "\n    " + restOfJSON
	case l.Format == "yaml" && l.added == 0:
		text = startOfYAML + " []\n" + restOfYAML
	case l.Format == "yaml":
		text = restOfYAML
	}
	return l.write(text)
}

const (
	startOfJSON = "{\n    \"apiVersion\": \"v1\",\n    \"items\": ["
	startOfYAML = "apiVersion: v1\nitems:"
)

func (l *Listing) asJSON(o *objects.Object) (string, error) {
	const indent = "    "
	if l.Single {
		text, err := json.MarshalIndent(o.Object, "", indent)
		return cleanJSON(string(text)) + "\n", err
	}
	before := ","
	if l.added == 0 {
		before = startOfJSON
	}
	text, err := json.MarshalIndent(o.Object, indent+indent, indent)
	return before + "\n" + indent + indent + cleanJSON(string(text)), err
}

func (l *Listing) asYAML(o *objects.Object) (string, error) {
	var content any = o.Object
	var before string
	if !l.Single {
		if content = []any{content}; l.added == 0 {
			before = startOfYAML + "\n"
		}
	}
	text, err := yaml.Marshal(content)
	if !l.onTerminal {
		return before + string(text), err
	}
	// The encoder escapes control characters, but not bidirectional text controls.
	var p Text
	for line := range strings.Lines(before + string(text)) {
		p.line("%s", strings.TrimSuffix(line, "\n"))
	}
	return p.String(), err
}

func (l *Listing) addRow(t objects.Type, o *objects.Object) (finished string) {
	withNamespace := l.Namespaces && o.ID.Namespace != ""
	add := func(namespace, name, age string, cell func(objects.Column) string) {
		row := []string{name}
		if withNamespace {
			row = []string{namespace, name}
		}
		for _, column := range t.Columns {
			row = append(row, cell(column))
		}
		l.rows = append(l.rows, append(row, age))
	}
	if t.Name != l.current {
		if finished, l.current = l.endTable(), t.Name; finished != "" {
			finished += "\n"
		}
		add("NAMESPACE", "NAME", "AGE", func(c objects.Column) string { return c.Title })
	}
	name, age := o.ID.Name, "<unknown>"
	if l.SeveralTypes {
		name = t.Label(name)
	}
	if created := o.GetCreationTimestamp(); !created.IsZero() {
		age = duration.HumanDuration(max(0, l.AsOf.Sub(created.Time)))
	}
	add(o.ID.Namespace, name, age, func(c objects.Column) string {
		if o.Unread != nil {
			return "<unread>"
		}
		return cmp.Or(shorten(strings.TrimSpace(c.Value(o.Object)), 120), "<none>")
	})
	return finished
}

func (l *Listing) endTable() string {
	var p Text
	p.table(table{rows: l.rows})
	l.rows = nil
	return p.String()
}
