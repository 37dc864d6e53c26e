//go:build stores

package stores

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// hinted returns the rest of the line after some text, as the words that a shell makes of it.
func (r result) hinted(after string) []string {
	r.t.Helper()
	_, rest, found := strings.Cut(r.Stdout+r.Stderr, after)
	if !found {
		r.t.Fatalf("want %q; got %s", after, r.Result)
	}
	line, _, _ := strings.Cut(rest, "\n")
	return strings.Split(stock(r.t, "sh", "-c", `printf '%s\n' `+line), "\n")
}

// hints pastes what the command prints, from an empty bucket on. A location that had lost its parameters would lead
// to the real cloud, so each is compared before it is used.
func hints(t *testing.T, b servers.Bucket) {
	o, at := newOperator(t, b.Env...), b.URL("hints")
	_, recipient := newKey(t)
	follow := func(command []string) result {
		t.Helper()
		if !slices.Contains(command, at) {
			t.Fatalf("%q does not name %s", command, at)
		}
		return o.run(0, command...)
	}
	command := o.run(0, "list", at).hinted("take one with: etcd-restore ")
	command[slices.Index(command, "MASTER")], command[slices.Index(command, "KEY")] = "master-0", recipient
	taken := follow(command).location()
	follow(o.run(3, "accept", at).hinted("list the backups with: etcd-restore ")).says(taken)

	_, parameters, _ := strings.Cut(at, "?")
	for _, r := range []result{o.run(0, "verify", at), o.run(3, "inspect", at), o.run(0, "prune", at, "--keep-last", "1"), o.run(3, "verify", b.URL("hints/absent"))} {
		for word := range strings.FieldsSeq(r.Stdout + r.Stderr) {
			if strings.Contains(word, b.Scheme()+"://") && !strings.Contains(word, parameters) {
				t.Errorf("%s has lost its parameters: %s", word, r.Result)
			}
		}
	}
	o.run(1, "list", strings.Replace(at, "//backups/", "//absent/", 1)).says("check that the bucket absent exists").never("check the path")
}

// wrongSecret gives Google's emulator, which checks no credentials, the answer of the real service.
func wrongSecret(t *testing.T, b servers.Bucket) {
	if b.Scheme() == "gs" {
		b = b.Behind(t, func(x servers.Exchange) { x.Fail(http.StatusUnauthorized, "authError", "invalid credentials") })
	}
	wrong := base64.StdEncoding.EncodeToString([]byte("not the secret"))
	o, at := newOperator(t, append(b.Env, "AWS_SECRET_ACCESS_KEY="+wrong, "AZURE_STORAGE_KEY="+wrong)...), b.URL("any")
	variable := map[string]string{"s3": "AWS_SECRET_ACCESS_KEY", "gs": "GOOGLE_APPLICATION_CREDENTIALS", "azblob": "AZURE_STORAGE_KEY"}[b.Scheme()]
	for _, args := range [][]string{{"list", at}, {"verify", at}, {"prune", at, "--keep-last", "1"}, {"backup", "--node", "master-0", "--unencrypted", "--to", at}} {
		o.run(1, args...).says(variable).never("check the path", wrong)
	}
}

// wrongRegion has the answer of an endpoint that serves only another region, however a request is signed.
func wrongRegion(t *testing.T, b servers.Bucket) {
	elsewhere := b.Behind(t, func(x servers.Exchange) {
		x.Writer.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
		x.Fail(http.StatusMovedPermanently, "PermanentRedirect", "use the specified endpoint")
	})
	o := newOperator(t, b.Env...)
	for _, command := range []string{"list", "verify"} {
		o.run(1, command, elsewhere.URL("region")).says("region eu-west-1", "correct ?endpoint=").never("check the path")
	}
}

// inTheClear allows no request, since the refusal must come before the first.
func inTheClear(t *testing.T, b servers.Bucket) {
	closed := b.Behind(t, func(x servers.Exchange) {
		t.Errorf("the bucket got %s %s", x.Method, x.URL)
		x.Forbid()
	})
	o, at, folder := newOperator(t, closed.Env...), closed.URL("clear"), t.TempDir()
	o.backup(2, "--to", folder, "--to", at).says("--recipient", "--unencrypted", store.Label(at))
	o.backup(2, "--to", at, "--dry-run").says("--unencrypted")
	o.run(2, "follow", "--node", "master-0", "--to", at).says("--recipient", "--unencrypted")
	if stored := o.list(folder); len(stored) > 0 {
		t.Errorf("the folder got %v", stored)
	}
}
