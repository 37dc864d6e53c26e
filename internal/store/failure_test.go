package store

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"gocloud.dev/blob"
)

func TestAnS3FailureNamesTheEndpointAndTheCause(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprint(w, "<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>")
	}))
	defer server.Close()
	path, err := Parse(t.Context(), "s3://backups/prod?use_path_style=true&endpoint="+server.URL, Options{})
	if err != nil {
		t.Fatal(err)
	}

	_, err = path.List(t.Context())
	if want := ": the store refused the request: " + server.URL + " answered ListObjectsV2 with HTTP 403: AccessDenied: Access Denied"; !strings.HasSuffix(fmt.Sprint(err), want) {
		t.Errorf("got  %v\nwant ...%s", err, want)
	}

	// One attempt is enough here; List would make three.
	server.Close()
	b := path.driver.(*bucket)
	_, _, err = b.page(t.Context(), blob.FirstPageToken, 1, inFolder("prod"))
	got := cloudError{kindOf(err), err, b}.Error()
	if want := "the store is unavailable: the request to " + server.URL + " failed: dial tcp "; !strings.HasPrefix(got, want) || !strings.HasSuffix(got, "connection refused") {
		t.Errorf("got  %s\nwant %s...", got, want)
	}
}

func TestAMessageDropsTheSignatureOfAURL(t *testing.T) {
	cause := errors.New(`Get "https://account.example/backups?sig=hunter2": EOF`)
	got := cloudError{kind: ErrUnavailable, cause: cause}.Error()
	if want := `the store is unavailable: Get "https://account.example/backups": EOF`; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}
