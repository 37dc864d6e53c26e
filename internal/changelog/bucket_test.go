package changelog

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/store"
)

type object struct {
	content  []byte
	modified time.Time
}

// bucket is as much of S3 as the change log uses. integration/stores has real servers.
type bucket struct {
	path store.Path

	mu       sync.Mutex
	objects  map[string]object
	requests int
	// states are the objects after each change, which is all that a kill can leave.
	states []map[string]object
	// before may answer a request itself.
	before func(w http.ResponseWriter, r *http.Request) (answered bool)
	// archived is a part of the keys that are in Glacier.
	archived string
}

func newBucket(t *testing.T, dir string) *bucket {
	b := &bucket{objects: map[string]object{}}
	must(0, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			b.objects[name] = object{must(os.ReadFile(dir + "/" + name)), must(entry.Info()).ModTime()}
		}
		return err
	}))
	server := httptest.NewServer(b)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_REQUEST_CHECKSUM_CALCULATION": "when_required",
	} {
		t.Setenv(name, value)
	}
	b.path = must(store.Parse(t.Context(), "s3://bucket?use_path_style=true&region=us-east-1&endpoint="+server.URL, store.Options{}))
	return b
}

func fail(w http.ResponseWriter, status int, code string) bool {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
	return true
}

func (b *bucket) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	b.mu.Lock()
	before := b.before
	b.mu.Unlock()
	if before != nil && before(w, r) {
		return
	}
	content, _ := io.ReadAll(r.Body)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests++
	key := strings.TrimPrefix(r.URL.Path, "/bucket/")
	switch o, found := b.objects[key]; {
	case r.URL.Query().Has("uploads"):
		fail(w, http.StatusForbidden, "AccessDenied")
	case r.URL.Query().Has("list-type"):
		b.list(w, r.URL.Query().Get("prefix"))
	case r.Method == http.MethodPut:
		b.objects[key] = object{content, time.Now()}
		b.states = append(b.states, maps.Clone(b.objects))
	case r.Method == http.MethodDelete:
		delete(b.objects, key)
		b.states = append(b.states, maps.Clone(b.objects))
	case !found:
		fail(w, http.StatusNotFound, "NoSuchKey")
	case r.Method == http.MethodGet && b.isArchived(key):
		fail(w, http.StatusForbidden, "InvalidObjectState")
	default:
		http.ServeContent(w, r, "", o.modified, bytes.NewReader(o.content))
	}
}

func (b *bucket) isArchived(key string) bool {
	return b.archived != "" && strings.Contains(key, b.archived)
}

func (b *bucket) list(w io.Writer, prefix string) {
	var files, folders []string
	for _, key := range b.keys(prefix) {
		rest, isInside := strings.CutPrefix(key, prefix)
		class := "STANDARD"
		if b.isArchived(key) {
			class = "GLACIER"
		}
		if folder, _, isDeeper := strings.Cut(rest, "/"); isInside && isDeeper {
			folders = append(folders, "<CommonPrefixes><Prefix>"+prefix+folder+"/</Prefix></CommonPrefixes>")
		} else if o := b.objects[key]; isInside {
			files = append(files, fmt.Sprintf("<Contents><Key>%s</Key><Size>%d</Size><LastModified>%s</LastModified><StorageClass>%s</StorageClass></Contents>", key, len(o.content), Time(o.modified), class))
		}
	}
	_, _ = fmt.Fprint(w, "<ListBucketResult><Name>bucket</Name><IsTruncated>false</IsTruncated>", strings.Join(append(files, slices.Compact(folders)...), ""), "</ListBucketResult>")
}

// keys returns those that contain a text, in order.
func (b *bucket) keys(text string) (keys []string) {
	for key := range b.objects {
		if strings.Contains(key, text) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

func (b *bucket) reset(objects map[string]object) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.objects, b.states, b.requests, b.before = maps.Clone(objects), nil, 0, nil
}

func (b *bucket) intercept(before func(http.ResponseWriter, *http.Request) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.before = before
}
