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

// Selection is what a query's types, namespace and name match.
type Selection struct {
	Types []Type
	// Entries are in the order of Types.
	Entries []Entry
	// Elsewhere names a few other namespaces in which the query would match.
	Elsewhere []string
}

// Select fails if a name matches nothing, and then says where else that name is. With no targets, it takes every type that has namespaces.
func (s *Snapshot) Select(ctx context.Context, known Types, q Query) (Selection, error) {
	targets, err := known.ResolveAll(q.Targets)
	if err != nil {
		return Selection{}, err
	}
	unseen := slices.Clone(q.Namespaces)
	all, err := s.Find(ctx, func(id ID) bool {
		unseen = slices.DeleteFunc(unseen, func(name string) bool { return id.Within([]string{name}) })
		return targets.Has(id) && (len(q.Targets) > 0 || id.Namespace != "")
	})
	if err != nil {
		return Selection{}, err
	}
	// Among several namespaces, a mistyped one would not show in the result.
	if len(unseen) > 0 && len(q.Namespaces) > 1 {
		return Selection{}, outcome.New(outcome.Failed, "the backup has no namespace named %q", unseen[0]).Hint("check the name; get lists the type namespaces")
	}
	chosen := Selection{Types: targets.Types, Entries: slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return !q.Reaches(e.ID) }), Elsewhere: elsewhere(all, q)}
	for i, target := range q.Targets {
		matching := slices.DeleteFunc(slices.Clone(all), func(e Entry) bool { return !targets.matches(i, e.ID) })
		if target.Name != "" && !slices.ContainsFunc(matching, func(e Entry) bool { return q.Reaches(e.ID) }) {
			return Selection{}, missing(targets.typeNames[i], target.Name, q, elsewhere(matching, q))
		}
	}
	for _, e := range chosen.Entries {
		if len(q.Targets) == 0 && (len(chosen.Types) == 0 || chosen.Types[len(chosen.Types)-1].Name != e.Type) {
			chosen.Types = append(chosen.Types, known[e.Type])
		}
	}
	names := Names(chosen.Types)
	slices.SortStableFunc(chosen.Entries, func(a, b Entry) int { return slices.Index(names, a.Type) - slices.Index(names, b.Type) })
	return chosen, nil
}

// elsewhere names a few namespaces that the query does not reach.
func elsewhere(entries []Entry, q Query) (namespaces []string) {
	for _, e := range entries {
		if !q.Reaches(e.ID) && len(namespaces) < 5 && !slices.Contains(namespaces, e.Namespace) {
			namespaces = append(namespaces, e.Namespace)
		}
	}
	slices.Sort(namespaces)
	return namespaces
}

func missing(typeNames []string, name string, q Query, elsewhere []string) error {
	failure := outcome.New(outcome.Failed, "the backup holds no %s named %q", strings.Join(typeNames, " or "), name)
	if len(elsewhere) > 0 {
		failure.Err = fmt.Errorf("%w in the namespace %q", failure.Err, strings.Join(q.Namespaces, " or "))
		return failure.Hint("try an earlier backup; or use -n, since that name is in %s", strings.Join(elsewhere, ", "))
	}
	return failure.Hint("try an earlier backup, or see what this one holds with: %s", outcome.Command("etcd-restore get BACKUP %s -A", strings.Join(typeNames, ",")))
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
