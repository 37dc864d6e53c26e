//go:build lab && linux

package powercut

import (
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// model is a disk that keeps only what POSIX promises. A sync of a file keeps its content and owner, but not its name.
// A sync of a folder keeps the names in it, but not what they name. A rename is atomic, and any change that is not synced
// may be kept or lost, whatever happens to the others.
type model struct {
	// states has each inode as it was last synced, and names each folder's entries, both by inode ID.
	states map[string]string
	names  map[string]map[string]string
	// markers are the paths from which a script learns how far an earlier attempt got.
	markers []string
}

// judge returns the first rule that a trace breaks if the sync call `without` does nothing.
func judge(trace []moment, markers []string, without string) error {
	m := model{states: map[string]string{}, names: map[string]map[string]string{}, markers: markers}
	last := trace[0].tree
	m.sync(last, slices.Collect(maps.Keys(last)))
	for _, now := range trace {
		for _, c := range changes(last, now.tree) {
			if err := m.allow(last, c); err != nil {
				return err
			}
		}
		if last = now.tree; now.call != without {
			m.sync(last, now.synced)
		}
	}
	if pending := m.unsynced(last, matters); len(pending) > 0 {
		return fmt.Errorf("%s is not synced when the operation returns", pending[0])
	}
	return nil
}

// allow has the rules for the order of changes. Each names what a change depends on, which must be synced before it.
func (m model) allow(before tree, c change) error {
	pending := m.unsynced(before, matters)
	isRename := c.from != "" && c.to != ""

	// A marker says that all before it is done, and that nothing after it has begun.
	if (m.isMarker(c.from) || m.isMarker(c.to)) && len(pending) > 0 {
		return fmt.Errorf("%v, which marks progress, before %s is synced", c, pending[0])
	}
	isHarmless := isHidden(c.from+c.to) && !isRename || c.from == "" && c.mode.IsDir()
	if i := slices.IndexFunc(pending, m.isMarker); i >= 0 && !isHarmless {
		return fmt.Errorf("%v before the marker %s is synced", c, pending[i])
	}

	// What gets its final name must be complete.
	if isRename && !matters(c.from) && matters(c.to) {
		inside := m.unsynced(before, func(name string) bool {
			rest, found := strings.CutPrefix(name, c.from+"/")
			return found && !isHidden("/"+rest)
		})
		if len(inside) > 0 || m.states[c.id] != c.state {
			return fmt.Errorf("%v before its content is synced", c)
		}
	}

	// Data must always have a name that survives.
	if isRename && matters(c.from) && matters(c.to) && isAtRisk(path.Dir(c.to), pending) {
		return fmt.Errorf("%v before that folder is synced", c)
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if !matters(name) || !isAtRisk(name, pending) || name == c.from {
			continue
		}
		if matters(c.to) && name != c.to && m.names[before[path.Dir(c.to)].id][path.Base(c.to)] == before[name].id {
			return fmt.Errorf("%v before what was there is synced as %s", c, name)
		}
		if matters(c.from) && c.to == "" && c.mode.IsRegular() && path.Base(name) == path.Base(c.from) {
			return fmt.Errorf("%v before its copy %s is synced", c, name)
		}
	}
	return nil
}

func (m model) isMarker(name string) bool {
	return matters(name) && (slices.Contains(m.markers, name) || slices.Contains(m.markers, path.Base(name)))
}

// isAtRisk reports whether a path, or a folder above it, is among the pending ones.
func isAtRisk(name string, pending []string) bool {
	return slices.ContainsFunc(pending, func(above string) bool { return strings.HasPrefix(name+"/", above+"/") })
}

func (m model) sync(now tree, names []string) {
	for _, name := range names {
		entries := map[string]string{}
		for other, found := range now {
			if other != "/" && path.Dir(other) == name {
				entries[path.Base(other)] = found.id
			}
		}
		m.states[now[name].id], m.names[now[name].id] = now[name].state, entries
	}
}

// unsynced returns the paths that a power cut may lose, change or bring back.
func (m model) unsynced(now tree, among func(string) bool) []string {
	var names []string
	for name, found := range now {
		// A symbolic link cannot be synced itself.
		changed := m.states[found.id] != found.state && found.mode&fs.ModeSymlink == 0
		if changed || name != "/" && m.names[now[path.Dir(name)].id][path.Base(name)] != found.id {
			names = append(names, name)
		}
		for entry := range m.names[found.id] {
			if _, there := now[path.Join(name, entry)]; !there {
				names = append(names, path.Join(name, entry))
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return !among(name) })
}

// change is a rename. Without from it is a creation, and without to a removal.
type change struct {
	from, to string
	inode
}

func (c change) String() string {
	switch {
	case c.from == "":
		return c.to + " is created"
	case c.to == "":
		return c.from + " is removed"
	}
	return c.from + " is renamed to " + c.to
}

// changes leaves out what only moved along with its folder.
func changes(before, after tree) []change {
	went, came := entriesOnlyIn(before, after), entriesOnlyIn(after, before)
	var found []change
	for id, name := range went {
		found = append(found, change{from: name, to: came[id], inode: before[name]})
	}
	for id, name := range came {
		if went[id] == "" {
			found = append(found, change{to: name, inode: after[name]})
		}
	}
	slices.SortFunc(found, func(a, b change) int { return strings.Compare(a.String(), b.String()) })
	return found
}

// entriesOnlyIn returns, by inode ID, the paths in a whose folder does not have that entry in b.
func entriesOnlyIn(a, b tree) map[string]string {
	entry := func(t tree, name string) [3]string {
		return [3]string{t[path.Dir(name)].id, path.Base(name), t[name].id}
	}
	inB := map[[3]string]bool{}
	for name := range b {
		inB[entry(b, name)] = true
	}
	only := map[string]string{}
	for name, found := range a {
		if !inB[entry(a, name)] {
			only[found.id] = name
		}
	}
	return only
}
