package store

import (
	"context"
	"time"

	"cloud.google.com/go/storage"
	azureblob "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// held looks for a lock. On S3, deleting a locked object would succeed, and only hide it behind a marker. The other clouds would refuse.
func (b *bucket) held(ctx context.Context, name string) (string, error) {
	attributes, err := b.attributes(ctx, name)
	if err != nil {
		return "", err
	}
	var (
		amazon s3.HeadObjectOutput
		google storage.ObjectAttrs
		azure  azureblob.GetPropertiesResponse
	)
	switch {
	case attributes.As(&amazon):
		return describeHold(amazon.ObjectLockLegalHoldStatus == types.ObjectLockLegalHoldStatusOn, "Object Lock", aws.ToTime(amazon.ObjectLockRetainUntilDate)), nil
	case attributes.As(&google):
		until := google.RetentionExpirationTime
		if google.Retention != nil && google.Retention.RetainUntil.After(until) {
			until = google.Retention.RetainUntil
		}
		return describeHold(google.TemporaryHold || google.EventBasedHold, "a retention policy", until), nil
	case attributes.As(&azure):
		return describeHold(aws.ToBool(azure.LegalHold), "an immutability policy", aws.ToTime(azure.ImmutabilityPolicyExpiresOn)), nil
	}
	return "", nil
}

func describeHold(legalHold bool, policy string, until time.Time) string {
	switch {
	case legalHold:
		return "the backup is under a legal hold"
	case until.After(time.Now()):
		return policy + " protects the backup until " + until.UTC().Format(time.RFC3339)
	}
	return ""
}
