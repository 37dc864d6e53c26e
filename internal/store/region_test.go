package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob/s3blob"
)

const (
	homeRegion   = "eu-west-1"
	homeHost     = "backups.s3.eu-west-1.amazonaws.com"
	regionHeader = "X-Amz-Bucket-Region"
)

// amazon stands in for all of S3's regions. Its bucket is in homeRegion, and refuses GetBucketLocation and HeadBucket.
type amazon struct {
	// elsewhere answers a request that was sent to another region.
	elsewhere http.HandlerFunc
	putOnly   bool

	mu       sync.Mutex
	requests []string
	stored   []byte
}

var signedRegion = regexp.MustCompile(`Credential=id/\d+/([^/]+)/s3/`)

func refuse(w http.ResponseWriter, status int, code, message string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
}

func isHeadBucket(r *http.Request) bool { return r.Method == http.MethodHead && r.URL.Path == "/" }

func (a *amazon) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requests = append(a.requests, r.Method+" "+r.Host)
	signed := signedRegion.FindStringSubmatch(r.Header.Get("Authorization"))
	if isHeadBucket(r) {
		w.Header().Set(regionHeader, homeRegion)
	}
	switch {
	case r.Host != homeHost:
		a.elsewhere(w, r)
	case signed != nil && signed[1] != homeRegion:
		refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed", "the region is wrong")
	case signed == nil || isHeadBucket(r) || r.URL.Query().Has("location") || a.putOnly && r.Method != http.MethodPut:
		refuse(w, http.StatusForbidden, "AccessDenied", "Access Denied")
	case r.Method == http.MethodPut:
		a.stored = body
	case r.URL.Path == "/":
		fmt.Fprint(w, "<ListBucketResult><Name>backups</Name><IsTruncated>false</IsTruncated></ListBucketResult>")
	default:
		fmt.Fprint(w, "content")
	}
}

// open gives the bucket a client that connects only to the stand-in, whichever host a request names.
func (a *amazon) open(t *testing.T, location, configuredRegion string) Path {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_ENDPOINT_URL": "", "AWS_ENDPOINT_URL_S3": "",
		"AWS_REGION": configuredRegion, "AWS_DEFAULT_REGION": "",
	} {
		t.Setenv(name, value)
	}
	server := httptest.NewServer(a)
	t.Cleanup(server.Close)
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	path, err := Parse(t.Context(), location, Options{})
	if err != nil {
		t.Fatal(err)
	}
	b := path.driver.(*bucket)
	b.s3 = s3.New(b.s3.Options(), func(o *s3.Options) {
		o.HTTPClient = awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) {
			transport.Proxy = nil
			transport.DialContext, transport.DialTLSContext = dial, dial
		})
	})
	if b.Bucket, err = s3blob.OpenBucket(t.Context(), b.s3, "backups", nil); err != nil {
		t.Fatal(err)
	}
	return path
}

func permanentRedirect(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set(regionHeader, homeRegion)
	refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "The bucket must be addressed using the specified endpoint.")
}

func TestAnyFirstRequestFindsTheRegion(t *testing.T) {
	answers := map[string]http.HandlerFunc{
		"a permanent redirect": permanentRedirect,
		"a wrong signature": func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusBadRequest, "AuthorizationHeaderMalformed", "the region 'us-east-1' is wrong; expecting 'eu-west-1'")
		},
		"an opt-in region": func(w http.ResponseWriter, _ *http.Request) {
			refuse(w, http.StatusBadRequest, "IllegalLocationConstraintException", "The location constraint is incompatible for this endpoint.")
		},
		"a new bucket": func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "https://"+homeHost+r.URL.RequestURI())
			refuse(w, http.StatusTemporaryRedirect, "TemporaryRedirect", "Please re-send this request to the specified temporary endpoint.")
		},
	}
	requests := map[string]func(context.Context, Path) error{
		"list":    func(ctx context.Context, p Path) error { _, err := p.List(ctx); return err },
		"read":    func(ctx context.Context, p Path) error { _, err := p.ReadAll(ctx, 100); return err },
		"head":    func(ctx context.Context, p Path) error { _, err := p.Held(ctx); return err },
		"uploads": func(ctx context.Context, p Path) error { _, err := p.Uploads(ctx); return err },
		"write":   func(ctx context.Context, p Path) error { return p.WriteBytes(ctx, []byte("new")) },
		"delete":  func(ctx context.Context, p Path) error { return p.Remove(ctx) },
	}
	for answerName, elsewhere := range answers {
		for requestName, request := range requests {
			t.Run(answerName+"/"+requestName, func(t *testing.T) {
				a := &amazon{elsewhere: elsewhere}
				path := a.open(t, "s3://backups/prod", "")
				if err := request(t.Context(), path); err != nil {
					t.Fatalf("%v, after %q", err, a.requests)
				}
				a.requests = nil
				if _, err := path.Join("other").List(t.Context()); err != nil || !slices.Equal(a.requests, []string{"GET " + homeHost}) {
					t.Errorf("the next listing gave %v, after %q", err, a.requests)
				}
			})
		}
	}
}

func TestAGivenRegionIsTriedFirst(t *testing.T) {
	for _, c := range []struct {
		parameters, configured string
		want                   []string
	}{
		{"", "", []string{"GET backups.s3.us-east-1.amazonaws.com", "GET " + homeHost}},
		{"", "ap-south-1", []string{"GET backups.s3.ap-south-1.amazonaws.com", "GET " + homeHost}},
		{"?region=us-west-2", "ap-south-1", []string{"GET backups.s3.us-west-2.amazonaws.com", "GET " + homeHost}},
		{"?region=eu-west-1", "ap-south-1", []string{"GET " + homeHost}},
		{"", homeRegion, []string{"GET " + homeHost}},
	} {
		a := &amazon{elsewhere: permanentRedirect}
		if _, err := a.open(t, "s3://backups/prod"+c.parameters, c.configured).List(t.Context()); err != nil || !slices.Equal(a.requests, c.want) {
			t.Errorf("%+v: got %v, after %q", c, err, a.requests)
		}
	}
}

func TestCredentialsThatMayOnlyPutFindTheRegion(t *testing.T) {
	a := &amazon{elsewhere: permanentRedirect, putOnly: true}
	if err := a.open(t, "s3://backups/prod", "").WriteBytes(t.Context(), []byte("all of it")); err != nil || !bytes.Contains(a.stored, []byte("all of it")) {
		t.Errorf("got %v, and the bucket holds %q", err, a.stored)
	}
	if _, err := a.open(t, "s3://backups/prod", "").List(t.Context()); !errors.Is(err, fs.ErrPermission) {
		t.Errorf("a listing gave %v", err)
	}
}

func TestRequestsInFlightAllFindTheRegion(t *testing.T) {
	path := (&amazon{elsewhere: permanentRedirect}).open(t, "s3://backups/prod", "")
	var requests sync.WaitGroup
	for range 8 {
		requests.Go(func() {
			if content, err := path.ReadAll(t.Context(), 100); string(content) != "content" {
				t.Errorf("got %q, %v", content, err)
			}
		})
	}
	requests.Wait()
}

func TestARegionThatCannotBeFollowed(t *testing.T) {
	for name, c := range map[string]struct {
		named    []string
		advice   string
		requests int
	}{
		"none is named":         {[]string{""}, "as region=NAME", 2},
		"the name is a host":    {[]string{"example.com/"}, "as region=NAME", 2},
		"the same is named":     {[]string{"us-east-1"}, "correct ?endpoint=", 1},
		"two name each other's": {[]string{"us-west-2", "us-east-1"}, "correct ?endpoint=", 2},
	} {
		a := &amazon{}
		a.elsewhere = func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(regionHeader, c.named[(len(a.requests)-1)%len(c.named)])
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect", "Use the specified endpoint.")
		}
		_, err := a.open(t, "s3://backups/prod", "").List(t.Context())
		if !errors.Is(err, ErrUnavailable) || !strings.Contains(Advice(err), c.advice) || len(a.requests) != c.requests {
			t.Errorf("%s: got %v, with the advice %q, after %q", name, err, Advice(err), a.requests)
		}
	}
}
