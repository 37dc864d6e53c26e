//go:build stores

package stores

import (
	"encoding/pem"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/etcd-restore/etcd-restore/integration/servers"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// The conformance suite names no region to MinIO. This names wrong ones.
func TestMinIOCorrectsTheRegion(t *testing.T) {
	t.Parallel()
	b := servers.MinIO(t)
	o, at := newOperator(t, append(b.Env, "AWS_REGION=ap-south-1")...), b.URL("region")
	taken := o.backup(0, "--to", at, "--unencrypted", "--verbose").says("from ap-south-1 to eu-west-1")
	o.run(0, "verify", at+"&region=us-west-2", "--verbose").says(store.Base(taken.location()), "from us-west-2 to eu-west-1")
	o.run(0, "list", at+"&region=eu-west-1", "--verbose").never("change the region", "HTTP 400")
}

func TestS3(t *testing.T) {
	t.Parallel()
	b, client := servers.S3(t)
	b.Env = slices.Clip(append(b.Env, inTheClearAllowed))

	t.Run("a private CA and server-side encryption", func(t *testing.T) {
		front := httptest.NewTLSServer(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.Link.Address}))
		defer front.Close()
		o, ca := newOperator(t, b.Env...), t.TempDir()+"/ca.crt"
		check(t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))
		at := "s3://backups/tls?use_path_style=true&ssetype=AES256&endpoint=" + front.URL
		o.backup(1, "--to", at).says("certificate signed by unknown authority", "ca=FILE")
		taken := o.backup(0, "--to", at+"&ca="+ca, "--drill")
		head := must(client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: aws.String("backups"), Key: aws.String("tls/" + store.Base(taken.location()) + "/snapshot.db.zst")}))
		if head.ServerSideEncryption != types.ServerSideEncryptionAes256 {
			t.Errorf("the server has it with the encryption %q", head.ServerSideEncryption)
		}
	})

	t.Run("archive tiers", func(t *testing.T) { s3Tiers(t, b) })
	t.Run("a wrong region", func(t *testing.T) { wrongRegion(t, b) })

	t.Run("Object Lock", func(t *testing.T) {
		must(client.CreateBucket(t.Context(), &s3.CreateBucketInput{Bucket: aws.String("locked"), ObjectLockEnabledForBucket: aws.Bool(true)}))
		o, at := newOperator(t, b.Env...), strings.Replace(b.URL("a"), "//backups/", "//locked/", 1)
		o.backup(0, "--to", at) // From before the bucket had a default, as good as one whose lock has run out.
		must(client.PutObjectLockConfiguration(t.Context(), &s3.PutObjectLockConfigurationInput{Bucket: aws.String("locked"), ObjectLockConfiguration: &types.ObjectLockConfiguration{
			ObjectLockEnabled: types.ObjectLockEnabledEnabled,
			Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: aws.Int32(1)}},
		}}))
		locked := o.backup(0, "--to", at).location()
		o.backupJSON(0, "--to", at, "--keep-last", "1").deletes(deletions{backups: 1, of: 3})
		o.json(0, "prune", at, "--keep-last", "1").deletes(deletions{of: 2}).says("Object Lock")
		o.run(0, "verify", locked)
	})

	t.Run("credentials", func(t *testing.T) {
		at := b.URL("logins")
		newOperator(t, append(b.Env, "AWS_ACCESS_KEY_ID=writer")...).backup(0, "--to", at).says("earlier backups")
		drilled := newOperator(t, append(b.Env, "AWS_ACCESS_KEY_ID=writer")...).backup(1, "--to", at, "--drill").says("read it back")
		newOperator(t, append(b.Env, "AWS_SECRET_ACCESS_KEY=wrong")...).backup(1, "--to", at, "--dry-run").says("SignatureDoesNotMatch")
		newOperator(t, append(b.Env, "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=")...).run(1, "list", at).says("credentials")
		o := newOperator(t, b.Env...)
		o.run(0, "verify", drilled.location())
		o.run(1, "list", strings.Replace(at, "//backups/", "//absent/", 1)).says("NoSuchBucket")
	})

	t.Run("unfinished parts", func(t *testing.T) {
		running := time.Now().UTC().Format("20060102T150405Z") + "-abcd"
		for _, key := range []string{running + "/snapshot.db.zst", "20200101T000000Z-abcd/theirs", "theirs/snapshot.db.zst"} {
			must(client.CreateMultipartUpload(t.Context(), &s3.CreateMultipartUploadInput{Bucket: aws.String("backups"), Key: aws.String("parts/" + key)}))
		}
		unfinished := newOperator(t, b.Env...).json(0, "prune", b.URL("parts"), "--keep-last", "1").Unfinished
		if !slices.ContainsFunc(unfinished, func(e entry) bool { return store.Base(e.Location) == running && e.Keep }) {
			t.Errorf("the upload that may still run is not kept: %+v", unfinished)
		}
		for _, variable := range b.Env {
			name, value, _ := strings.Cut(variable, "=")
			check(t, os.Setenv(name, value)) // Every test here sets the same.
		}
		uploads := must(open(t, b.URL("parts")).Uploads(t.Context()))
		for _, upload := range uploads {
			check(t, upload.Abort(t.Context()))
		}
		if left := must(client.ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: aws.String("backups"), Prefix: aws.String("parts/")})); len(uploads) != 3 || len(left.Uploads) > 0 {
			t.Errorf("prune left %d of 3, and %d cannot be aborted", len(uploads), len(left.Uploads))
		}
	})
}
