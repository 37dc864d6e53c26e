package store

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	endpoints "github.com/aws/smithy-go/endpoints"
)

// regionResolver lets an S3 client change its region while it is in use. The client takes both a request's host and
// the region of its signature from the endpoint that is resolved here.
type regionResolver struct {
	standard s3.EndpointResolverV2
	region   atomic.Pointer[string]
}

func newRegionResolver(region string) *regionResolver {
	r := &regionResolver{standard: s3.NewDefaultEndpointResolverV2()}
	r.region.Store(&region)
	return r
}

func (r *regionResolver) ResolveEndpoint(ctx context.Context, parameters s3.EndpointParameters) (endpoints.Endpoint, error) {
	parameters.Region = r.region.Load()
	return r.standard.ResolveEndpoint(ctx, parameters)
}

// inItsRegion makes an attempt. If S3 answers that the bucket is in another region, it makes one more there, and all
// later requests go there too. So a right region costs no request, and a wrong one needs no permission.
func (b *bucket) inItsRegion(ctx context.Context, attempt func() error) error {
	if b.resolver == nil {
		return attempt()
	}
	tried := *b.resolver.region.Load()
	err := attempt()
	a := answerIn(err)
	if !a.mayBeMisdirected() {
		return err
	}
	region := a.region
	if region == "" {
		region = b.askForRegion(ctx)
	}
	if region == "" || region == tried {
		return err
	}
	b.resolver.region.Store(&region)
	b.startRequest(ctx, "change the region from "+tried+" to "+region).Log("ok")
	return attempt()
}

// mayBeMisdirected goes by the status, since the answer to a HEAD request has no code. S3 redirects requests for a new
// bucket with a 307, which the client follows without its signature, and so ends with a refusal.
func (a answer) mayBeMisdirected() bool {
	switch a.status {
	case http.StatusMovedPermanently, http.StatusTemporaryRedirect, http.StatusBadRequest:
		return true
	}
	return a.status == http.StatusForbidden && a.redirected
}

// askForRegion returns "" if the server does not say. S3 names the region even when it refuses HeadBucket, while
// GetBucketLocation needs a permission of its own.
func (b *bucket) askForRegion(ctx context.Context) string {
	request := b.startRequest(ctx, "ask for the bucket's region")
	head, err := b.s3.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: &b.location.Host})
	request.Log(resultOf(err))
	if err != nil {
		return answerIn(err).region
	}
	return validRegion(aws.ToString(head.BucketRegion))
}
