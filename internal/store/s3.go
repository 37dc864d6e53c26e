package store

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"
	"gocloud.dev/blob/s3blob"
)

// openS3 takes gocloud's parameters and one more, ca: two stores of one backup may each have a CA of their own.
func (b *bucket) openS3(ctx context.Context) error {
	query := b.location.Query()
	wrong := func(name, want string) error {
		return fmt.Errorf("%w: %s is %q, and must be %s", ErrLocation, name, query.Get(name), want)
	}
	load := []func(*config.LoadOptions) error{
		config.WithRegion(query.Get("region")), config.WithDefaultRegion("us-east-1"), config.WithSharedConfigProfile(query.Get("profile")),
		config.WithLogger(logging.Nop{}),
		config.WithRetryer(func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) { o.RateLimiter, o.MaxBackoff = ratelimit.None, 2*time.Second })
		}),
	}
	if query.Has("ca") {
		bundle, err := os.ReadFile(query.Get("ca"))
		if err != nil {
			return fmt.Errorf("%w: ca: %v", ErrLocation, err) //nolint:errorlint // It is not the store that does not exist.
		}
		load = append(load, config.WithCustomCABundle(bytes.NewReader(bundle)))
	}
	pathStyle, err := strconv.ParseBool(cmp.Or(query.Get("use_path_style"), "false"))
	if err != nil {
		return wrong("use_path_style", "true or false")
	}
	if endpoint, err := url.Parse(query.Get("endpoint")); query.Has("endpoint") && (err != nil || endpoint.Host == "" || endpoint.Scheme != "http" && endpoint.Scheme != "https") {
		return wrong("endpoint", "https://HOST[:PORT]")
	}
	options := s3blob.Options{EncryptionType: types.ServerSideEncryption(query.Get("ssetype")), KMSEncryptionID: query.Get("kmskeyid")}
	if options.KMSEncryptionID != "" {
		options.EncryptionType = cmp.Or(options.EncryptionType, types.ServerSideEncryptionAwsKms)
	}
	if query.Has("ssetype") && !slices.Contains(options.EncryptionType.Values(), options.EncryptionType) {
		return wrong("ssetype", "AES256 or aws:kms")
	}
	settings, err := config.LoadDefaultConfig(ctx, load...)
	if err != nil {
		return err
	}
	// Object Lock takes no upload without a checksum. The default sends one, and AWS_REQUEST_CHECKSUM_CALCULATION can turn that off.
	options.RequestChecksumCalculation = settings.RequestChecksumCalculation
	b.resolver = newRegionResolver(settings.Region)
	b.s3 = s3.NewFromConfig(settings, func(o *s3.Options) {
		o.EndpointResolverV2 = b.resolver
		o.APIOptions = append(o.APIOptions, requireCompleteListing)
		if o.UsePathStyle = pathStyle; query.Has("endpoint") {
			o.BaseEndpoint = aws.String(query.Get("endpoint"))
		}
	})
	b.Bucket, err = s3blob.OpenBucket(ctx, b.s3, b.location.Host, &options)
	return err
}

// requireCompleteListing is there because the client takes an answer with no body for the listing of an empty folder.
func requireCompleteListing(stack *middleware.Stack) error {
	check := func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		out, metadata, err := next.HandleInitialize(ctx, in)
		if page, ok := out.Result.(*s3.ListObjectsV2Output); ok && err == nil {
			blank := page.Name == nil && page.IsTruncated == nil && len(page.Contents)+len(page.CommonPrefixes) == 0
			if blank || aws.ToBool(page.IsTruncated) && aws.ToString(page.NextContinuationToken) == "" {
				err = errBrokenOff
			}
		}
		return out, metadata, err
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("RequireCompleteListing", check), middleware.After)
}

func (b *bucket) uploads(ctx context.Context, name string) (uploads []Upload, err error) {
	err = b.request(ctx, "list incomplete uploads in "+name, func(ctx context.Context, alive func()) error {
		uploads = nil
		for pages := s3.NewListMultipartUploadsPaginator(b.s3, &s3.ListMultipartUploadsInput{Bucket: &b.location.Host, Prefix: aws.String(folderKey(name))}); pages.HasMorePages(); alive() {
			page, err := pages.NextPage(ctx)
			if err != nil {
				return err
			}
			for _, upload := range page.Uploads {
				abort := func(ctx context.Context, _ func()) error {
					_, err := b.s3.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &b.location.Host, Key: upload.Key, UploadId: upload.UploadId})
					return err
				}
				if relative, under := strings.CutPrefix(aws.ToString(upload.Key), folderKey(name)); under {
					uploads = append(uploads, Upload{Name: relative, Began: aws.ToTime(upload.Initiated), Abort: func(ctx context.Context) error {
						return b.request(ctx, "abort the upload of "+aws.ToString(upload.Key), abort)
					}})
				}
			}
		}
		return nil
	})
	return uploads, err
}
