// Package store reads and writes files in a folder or a bucket, in the same way.
package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
)

// Path is a file or a folder, on this machine or in a bucket.
// An error wraps fs.ErrNotExist only if the store itself said that there is no such file.
type Path struct {
	driver driver
	// name is a path on this machine, or a key.
	name string
	// bucket is nil for this machine.
	bucket *url.URL
}

// Info describes an entry of a folder.
type Info struct {
	Name     string
	IsDir    bool
	Size     int64
	Modified time.Time
	// Link is true of a symbolic link. The other fields describe what it leads to.
	Link bool
	// Archived names the archive tier that a file is in. It can then be read only while it is Retrieved.
	Archived  string
	Retrieved bool
}

// Upload is a file that a bucket has received parts of. It takes space, and no listing shows it.
type Upload struct {
	// Name is relative to the folder that was asked about.
	Name  string
	Began time.Time
	Abort func(context.Context) error
}

type driver interface {
	stat(ctx context.Context, name string) (Info, error)
	list(ctx context.Context, name string) ([]Info, error)
	open(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	write(ctx context.Context, name string, content *io.SectionReader, moved io.Writer) error
	remove(ctx context.Context, name string) error
}

// Options apply to buckets.
type Options struct {
	// Timeout is how long a request may move no data. The default is two minutes.
	Timeout time.Duration
}

// ErrLocation marks a location that is spelled wrongly.
var ErrLocation = errors.New("not a valid store")

// IsURL tells a URL from a path.
func IsURL(location string) bool { return strings.Contains(location, "://") }

// IsBucket reports whether a location is a valid URL of a bucket.
func IsBucket(location string) bool {
	u, err := parseURL(location)
	return err == nil && IsURL(location) && u.Scheme != "file"
}

// Local returns a path on this machine.
func Local(name string) Path { return Path{driver: disk{}, name: name} }

// Parse takes a path, or a URL of file, s3, gs or azblob. It reads credentials, and does not yet contact the bucket.
func Parse(ctx context.Context, location string, o Options) (Path, error) {
	if scheme, _, _ := strings.Cut(location, ":/"); !IsURL(location) && scheme != location && slices.Contains([]string{"s3", "gs", "azblob"}, scheme) {
		return Path{}, fmt.Errorf("%s: %w: a URL has two slashes, as in %s://BUCKET", location, ErrLocation, scheme)
	}
	if !IsURL(location) {
		return Local(location), nil
	}
	u, err := parseURL(location)
	if err != nil {
		return Path{}, fmt.Errorf("%s: %w: %w", Label(location), ErrLocation, err)
	}
	if u.Scheme == "file" {
		return Local(u.Path), nil
	}
	b, err := openBucket(ctx, u, o)
	if err != nil {
		return Path{}, fmt.Errorf("%s: %w", Label(location), err)
	}
	return Path{driver: b, name: strings.Trim(path.Clean("/"+u.Path), "/"), bucket: u}, nil
}

// parameters are all that a URL may have. None is a secret, since locations are printed and journalled.
var parameters = map[string][]string{
	"file":   nil,
	"s3":     {"endpoint", "region", "profile", "use_path_style", "ca", "ssetype", "kmskeyid"},
	"gs":     nil,
	"azblob": {"storage_account", "domain", "protocol", "localemu"},
}

var secondURL = regexp.MustCompile(`,\s*(/|[a-z0-9]+://)`)

func parseURL(location string) (*url.URL, error) {
	u, err := url.Parse(location)
	if err != nil {
		return nil, errors.New("the URL is malformed; write a % as %25")
	}
	allowed, known := parameters[u.Scheme]
	query, err := url.ParseQuery(u.RawQuery)
	switch {
	case !known:
		return nil, errors.New("a URL starts with s3://, gs://, azblob:// or file://")
	case secondURL.MatchString(location) || secondURL.MatchString(u.Host+u.Path+"/"):
		return nil, errors.New("the value looks like a list; repeat the flag for each store, or put each store on its own line of the variable")
	case u.User != nil || strings.ContainsAny(query.Get("endpoint")+query.Get("domain"), "@?"):
		return nil, errors.New("credentials go in the cloud's usual variables or files, not in the URL")
	case (u.Host == "") != (u.Scheme == "file") || u.Port() != "":
		return nil, errors.New("the bucket's name comes after the two slashes, and a server's address goes in ?endpoint=; a folder is file:///PATH")
	case err != nil || u.Fragment != "":
		return nil, errors.New("the URL's parameters are malformed; join them with &, and write a # as %23")
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(allowed, name) {
			return nil, fmt.Errorf("%s:// has no parameter %q; the parameters are: %s", u.Scheme, name, cmp.Or(strings.Join(allowed, ", "), "none"))
		}
		if len(query[name]) > 1 {
			return nil, fmt.Errorf("the parameter %s is given more than once", name)
		}
	}
	return u, nil
}

// Label names a location in messages, in a form that can be pasted into a shell. It keeps the parameters, without
// which the location would lead to another server. An invalid URL may hold a password, so anything that might be one
// is removed.
func Label(location string) string {
	if _, err := parseURL(location); err == nil {
		return quoted(location)
	}
	scheme, rest, isURL := strings.Cut(location, "://")
	if !isURL {
		return location
	}
	rest, _, _ = strings.Cut(rest, "?")
	if host, _, _ := strings.Cut(rest, "/"); strings.ContainsAny(host, ":@") {
		rest = rest[strings.LastIndex(rest, "@")+1:]
	}
	return scheme + "://" + rest
}

// quoted keeps a shell from cutting a URL short at its first &.
func quoted(location string) string {
	if !IsURL(location) || !strings.Contains(location, "?") {
		return location
	}
	return "'" + strings.ReplaceAll(location, "'", "%27") + "'"
}

// Base returns the last element of a location's path.
func Base(location string) string {
	if u, err := parseURL(location); err == nil {
		return path.Base(u.Path)
	}
	return path.Base(location)
}

// Join returns the location of a name in a location's folder.
func Join(location, name string) string {
	if u, err := parseURL(location); err == nil {
		return u.JoinPath(name).String()
	}
	return strings.TrimSuffix(location, "/") + "/" + name
}

// String is the location, which Parse takes again.
func (p Path) String() string {
	if p.bucket == nil {
		return p.name
	}
	u := *p.bucket
	u.Path, u.RawPath = strings.TrimSuffix("/"+p.name, "/"), ""
	return u.String()
}

// Label names the path in messages. A URL with parameters is in quotes.
func (p Path) Label() string { return quoted(p.String()) }

// OnDisk returns the path on this machine, or "" if it is in a bucket.
func (p Path) OnDisk() string {
	if p.bucket != nil {
		return ""
	}
	return p.name
}

// Same reports whether two paths are one folder on this machine, or one URL.
func (p Path) Same(other Path) bool {
	if p.bucket != nil || other.bucket != nil {
		return p.String() == other.String()
	}
	return resolve(p.name) == resolve(other.name)
}

// resolve follows the links in as much of a path as exists.
func resolve(name string) string {
	name, _ = filepath.Abs(name)
	if resolved, err := filepath.EvalSymlinks(name); err == nil || filepath.Dir(name) == name {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(name)), filepath.Base(name))
}

// Join returns a path in this folder.
func (p Path) Join(name string) Path {
	p.name = path.Join(p.name, name)
	return p
}

// Dir returns the folder that the path is in.
func (p Path) Dir() Path {
	if p.name = path.Dir(path.Clean(p.name)); p.name == "." && p.bucket != nil {
		p.name = ""
	}
	return p
}

// Base returns the last element.
func (p Path) Base() string { return path.Base(p.name) }

func (p Path) failed(op string, err error) error {
	if err == nil || p.bucket == nil {
		return err
	}
	return &fs.PathError{Op: op, Path: p.Label(), Err: err}
}

// Stat describes the path. In a bucket, a folder exists while it holds something.
func (p Path) Stat(ctx context.Context) (Info, error) {
	info, err := p.driver.stat(ctx, p.name)
	return info, p.failed("look at", err)
}

// List returns all of a folder's entries in order of name, or an error.
func (p Path) List(ctx context.Context) ([]Info, error) {
	entries, err := p.driver.list(ctx, p.name)
	slices.SortFunc(entries, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return entries, p.failed("list", err)
}

// Open reads a file. A download that breaks goes on from where it was.
func (p Path) Open(ctx context.Context) (io.ReadCloser, error) { return p.OpenAt(ctx, 0) }

// OpenAt is Open from an offset, which must be inside the file.
func (p Path) OpenAt(ctx context.Context, offset int64) (io.ReadCloser, error) {
	reader, err := p.driver.open(ctx, p.name, offset)
	return reader, p.failed("open", err)
}

// ReadAll returns a file, or its first bytes if it is longer than the limit.
func (p Path) ReadAll(ctx context.Context, limit int64) ([]byte, error) {
	reader, err := p.Open(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	return io.ReadAll(io.LimitReader(reader, limit))
}

// Write makes a private file that appears complete and durable, or not at all. What it sends is also written to moved.
func (p Path) Write(ctx context.Context, content *io.SectionReader, moved io.Writer) error {
	return p.failed("write", p.driver.write(ctx, p.name, content, moved))
}

// WriteBytes is Write for a small file.
func (p Path) WriteBytes(ctx context.Context, content []byte) error {
	return p.Write(ctx, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))), io.Discard)
}

// Remove deletes a file. One that is gone already is no error. On this machine its folder goes too, once that is empty, as in a bucket.
func (p Path) Remove(ctx context.Context) error {
	if err := p.driver.remove(ctx, p.name); !errors.Is(err, fs.ErrNotExist) {
		return p.failed("delete", err)
	}
	return nil
}

// Held says why the bucket would not delete a file, such as an object lock, or returns "".
func (p Path) Held(ctx context.Context) (string, error) {
	if b, ok := p.driver.(*bucket); ok {
		reason, err := b.held(ctx, p.name)
		return reason, p.failed("look at", err)
	}
	return "", nil
}

// Uploads lists the unfinished uploads under a folder. Only S3 keeps such parts for ever.
func (p Path) Uploads(ctx context.Context) ([]Upload, error) {
	if b, ok := p.driver.(*bucket); ok && b.s3 != nil {
		uploads, err := b.uploads(ctx, p.name)
		return uploads, p.failed("list the unfinished uploads in", err)
	}
	return nil, nil
}
