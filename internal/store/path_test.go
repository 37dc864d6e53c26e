package store

import (
	"os"
	"strings"
	"testing"
)

func TestBadLocationsAreNamedWithoutTheirSecrets(t *testing.T) {
	for location, want := range map[string]string{
		"https://example.com/a":                        "starts with s3://",
		"s3://key:hunter2@bucket/a":                    "credentials go in",
		"s3://key:hunter2/x@bucket/a":                  "malformed",
		"s3://bucket?endpoint=http://a:hunter2@b":      "credentials go in",
		"s3://bucket?endpoint=http://a/?token=hunter2": "credentials go in",
		"azblob://bucket?sig=hunter2":                  `no parameter "sig"`,
		"s3://127.0.0.1:9000/bucket":                   "?endpoint=",
		"s3:/bucket/a":                                 "two slashes",
		"s3://bucket/a,s3://bucket/b":                  "looks like a list",
		"s3://bucket/a?region=b,/mnt/c":                "looks like a list",
		"s3://bucket/team@prod?x=1":                    "s3://bucket/team@prod:",
		"s3:///a":                                      "the bucket's name",
		"file://relative/a":                            "file:///PATH",
		"s3://bucket?region=a&region=b":                "more than once",
		"s3://bucket?region=a;b":                       "join them with &",
		"s3://bucket?use_path_style=maybe":             "true or false",
		"s3://bucket?endpoint=127.0.0.1:9000":          "https://HOST",
		"s3://bucket?ssetype=aes":                      "AES256",
		"s3://bucket?ca=/absent":                       "no such file",
	} {
		if _, err := Parse(t.Context(), location, Options{}); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %s", location, err, want)
		}
	}
}

func FuzzLocation(f *testing.F) {
	f.Add("s3://bucket/a b/c?region=x&endpoint=http://127.0.0.1:1")
	f.Fuzz(func(t *testing.T, location string) {
		u, err := parseURL(location)
		if err != nil || u.Scheme == "file" {
			return
		}
		child := Path{bucket: u, name: "a?b#c%"}.Join("d")
		if again, err := parseURL(child.String()); err != nil || again.Path != "/a?b#c%/d" || again.Host != u.Host || again.RawQuery != u.RawQuery {
			t.Errorf("%s came back as %v, %v", child, again, err)
		}
	})
}

func TestALinkIsTheSameFolder(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(".", dir+"/link"); err != nil {
		t.Fatal(err)
	}
	if !Local(dir+"/new").Same(Local(dir+"/link/new/")) || Local(dir+"/new").Same(Local(dir+"/link/other")) {
		t.Error("they are told apart wrongly")
	}
}
