package units

import (
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// AdminFolder holds the administrator's units and drop-ins, and ours.
const AdminFolder = "/etc/systemd/system"

// folders are where systemd looks for units. The first that has a file wins.
var folders = []string{AdminFolder, "/run/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}

// Source is a node, or files that stand for one.
type Source interface {
	ReadFiles(ctx context.Context, depth int, paths ...string) ([]nodes.File, error)
}

// Reader reads units, and the files that they name. It asks its source for no path twice, so files that are read
// in advance cost no further round trip.
type Reader struct {
	From Source
	// Hostname gives the value of %H. It may be nil.
	Hostname func(context.Context) (string, error)

	asked map[string]bool
	files map[string][]byte
}

// Read reads files, and the files in folders.
func (r *Reader) Read(ctx context.Context, paths ...string) error {
	if r.asked == nil {
		r.asked, r.files = map[string]bool{}, map[string][]byte{}
	}
	var wanted []string
	for _, name := range paths {
		if name != "" && !r.asked[name] {
			r.asked[name] = true
			wanted = append(wanted, name)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	files, err := r.From.ReadFiles(ctx, 1, wanted...)
	for _, file := range files {
		r.files[file.Path] = file.Data
	}
	return err
}

// ReadBelow reads the .conf files at any depth below a folder, and lists them in the order of a walk.
func (r *Reader) ReadBelow(ctx context.Context, folder string) (names []string, err error) {
	if folder == "" {
		return nil, nil
	}
	const deepest = 8
	files, err := r.From.ReadFiles(ctx, deepest, folder)
	for _, file := range files {
		if strings.HasSuffix(file.Path, ".conf") {
			r.files[file.Path], names = file.Data, append(names, file.Path)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	return names, err
}

// Files returns all that has been read, by path.
func (r *Reader) Files() map[string][]byte { return maps.Clone(r.files) }

// File returns what has been read of a path, or nil.
func (r *Reader) File(name string) []byte { return r.files[name] }

// in lists the files of a folder that has been read whose names end in .conf, in order.
func (r *Reader) in(folder string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r.files)), func(name string) bool {
		return path.Dir(name) != folder || !strings.HasSuffix(name, ".conf") || strings.HasPrefix(path.Base(name), ".")
	})
}

// Paths returns every place that may hold a part of a unit.
func Paths(name string) []string { return slices.Concat(fragments(name), dropInFolders(name)) }

// ownNames returns a unit's name, and that of its template if it has one.
func ownNames(name string) []string {
	if prefix, _, isInstance := strings.Cut(name, "@"); isInstance {
		return []string{name, prefix + "@.service"}
	}
	return []string{name}
}

func fragments(name string) (paths []string) {
	for _, own := range ownNames(name) {
		for _, folder := range folders {
			paths = append(paths, path.Join(folder, own))
		}
	}
	return paths
}

// dropInFolders includes those for all units whose names begin alike, up to a dash, and the one for all services.
func dropInFolders(name string) (paths []string) {
	names := ownNames(name)
	prefix, _, _ := strings.Cut(name, "@")
	for end := strings.LastIndex(prefix, "-"); end > 0; end = strings.LastIndex(prefix[:end], "-") {
		names = append(names, prefix[:end]+"-.service")
	}
	for _, folder := range folders {
		for _, applies := range names {
			paths = append(paths, path.Join(folder, applies+".d"))
		}
	}
	for _, folder := range folders {
		paths = append(paths, path.Join(folder, "service.d"))
	}
	return paths
}

// partsOf returns a unit's file and then its drop-ins, in the order in which they apply. It returns none if there is no such unit.
func (r *Reader) partsOf(name string) []string {
	found := slices.IndexFunc(fragments(name), func(file string) bool { return r.files[file] != nil })
	if found < 0 {
		return nil
	}
	dropIns := map[string]string{}
	for _, folder := range slices.Backward(dropInFolders(name)) {
		for _, file := range r.in(folder) {
			dropIns[path.Base(file)] = file
		}
	}
	parts := []string{fragments(name)[found]}
	for _, base := range slices.Sorted(maps.Keys(dropIns)) {
		parts = append(parts, dropIns[base])
	}
	return parts
}
