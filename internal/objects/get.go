package objects

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Query chooses objects as kubectl's arguments do.
type Query struct {
	// Types is a comma-separated list. An empty Namespace or Name matches all. Cluster-scoped types ignore Namespace.
	Types, Namespace, Name string
	Selector               labels.Selector
}

// Selection is what a query's types, namespace and name match.
type Selection struct {
	Types []Type
	// Entries are in the order of Types.
	Entries []Entry
	// Elsewhere names a few other namespaces in which the query would match.
	Elsewhere []string
}

// Select fails if a name matches nothing, and then says where else that name is.
func (s *Snapshot) Select(ctx context.Context, known Types, q Query) (Selection, error) {
	types, err := known.Resolve(q.Types)
	if err != nil {
		return Selection{}, err
	}
	names := Names(types)
	var elsewhere []string
	entries, err := s.Find(ctx, func(id ID) bool {
		if !slices.Contains(names, id.Type) || q.Name != "" && id.Name != q.Name {
			return false
		}
		here := q.Namespace == "" || id.Namespace == "" || id.Namespace == q.Namespace
		if !here && len(elsewhere) < 5 && !slices.Contains(elsewhere, id.Namespace) {
			elsewhere = append(elsewhere, id.Namespace)
		}
		return here
	})
	slices.Sort(elsewhere)
	if err == nil && q.Name != "" && len(entries) == 0 {
		missing := outcome.New(outcome.Failed, "the backup holds no %s named %q", strings.Join(names, " or "), q.Name)
		if len(elsewhere) > 0 {
			missing.Err = fmt.Errorf("%w in the namespace %q", missing.Err, q.Namespace)
			return Selection{}, missing.Hint("try an earlier backup; or use -n, since that name is in %s", strings.Join(elsewhere, ", "))
		}
		return Selection{}, missing.Hint("try an earlier backup, or see what this one holds with: %s", outcome.Command("etcd-restore get BACKUP %s -A", strings.Join(names, ",")))
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return slices.Index(names, a.Type) - slices.Index(names, b.Type) })
	return Selection{types, entries, elsewhere}, err
}

// ShowOptions say which of a selection's objects to show, and how much of them.
type ShowOptions struct {
	Selector               labels.Selector
	Secrets, ManagedFields bool
}

// Shown summarises what Show found.
type Shown struct {
	Objects    int
	HidSecrets bool
	Unread     Unread
}

// Show decodes one object at a time.
func (s *Snapshot) Show(ctx context.Context, chosen Selection, o ShowOptions, show func(Type, *Object) error) (Shown, error) {
	shown := Shown{Unread: Unread{}}
	for _, entry := range chosen.Entries {
		object, err := s.Read(ctx, entry)
		if err != nil {
			return shown, err
		}
		if !object.Matches(o.Selector) {
			continue
		}
		t := chosen.Types[slices.IndexFunc(chosen.Types, func(t Type) bool { return t.Name == entry.Type })]
		if shown.Objects++; object.Unread != nil {
			shown.Unread.Add(object)
			object.markUnread(t)
		}
		if !o.Secrets && object.hideSecrets() {
			shown.HidSecrets = true
		}
		if !o.ManagedFields {
			object.SetManagedFields(nil)
		}
		if err := show(t, object); err != nil {
			return shown, err
		}
	}
	return shown, nil
}

// Unread counts the objects that could not be read, by type and reason.
type Unread map[[2]string]int

// KeyHint is the next step after kube.ErrNoKey.
const KeyHint = "--encryption-config takes the file that the API server had when the backup was taken"

// Add counts an object that could not be read.
func (u Unread) Add(o *Object) { u[[2]string{o.ID.Type, o.Unread.Error()}]++ }

// Lines has one line for each type and reason.
func (u Unread) Lines() (lines []string) {
	for kind, count := range u {
		lines = append(lines, fmt.Sprintf("%s (%d): %s", kind[0], count, kind[1]))
	}
	slices.Sort(lines)
	return lines
}

// Err is nil if there are none.
func (u Unread) Err() error {
	if len(u) == 0 {
		return nil
	}
	text := "some objects are listed without their content:\n" + strings.Join(u.Lines(), "\n")
	failure := &outcome.Error{Code: outcome.Refused, Err: errors.New(text)}
	if strings.Contains(text, kube.ErrNoKey.Error()) {
		return failure.Hint("%s", KeyHint)
	}
	return failure.Hint("a restore brings them back as they are; to read them, restore onto a spare cluster")
}
