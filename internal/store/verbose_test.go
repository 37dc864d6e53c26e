package store

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

func TestVerboseLogsRequestsWithoutTheSASToken(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPut:
			w.WriteHeader(http.StatusCreated)
		case r.Method == http.MethodGet && !r.URL.Query().Has("comp"):
			w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
			_, _ = fmt.Fprint(w, "HUNTER2")
		default:
			w.Header().Set("X-Ms-Error-Code", "AuthenticationFailed")
			http.Error(w, "the signature is wrong: "+r.URL.RawQuery, http.StatusForbidden)
		}
	}))
	defer server.Close()
	t.Setenv("AZURE_STORAGE_ACCOUNT", "tester")
	t.Setenv("AZURE_STORAGE_KEY", "")
	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "sig=HUNTER2")
	var log strings.Builder
	ctx := verbose.Enable(t.Context(), &log)
	folder, err := Parse(ctx, "azblob://backups/prod?protocol=http&localemu=true&domain="+server.Listener.Addr().String(), Options{})
	if err != nil {
		t.Fatal(err)
	}
	file := folder.Join("a")
	_ = file.WriteBytes(ctx, []byte("HUNTER2"))
	_, _ = file.ReadAll(ctx, 100)
	_, _ = folder.List(ctx)
	_ = file.Remove(ctx)
	for request, result := range map[string]string{
		"upload prod/a":               "ok",
		"download prod/a from byte 0": "read to byte 7 of 7",
		"list prod/":                  "HTTP 403 AuthenticationFailed",
		"delete prod/a":               "HTTP 403 AuthenticationFailed",
	} {
		line := fmt.Sprintf(`kind=bucket host="azblob://backups\S+ request=%q duration=\S+s result="?%s`, request, result)
		if !regexp.MustCompile(line).MatchString(log.String()) {
			t.Errorf("no line matches %s in:\n%s", line, &log)
		}
	}
	if strings.Contains(log.String(), "HUNTER2") {
		t.Errorf("the token or the file is in the log:\n%s", &log)
	}
}
