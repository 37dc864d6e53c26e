package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"gocloud.dev/blob"
)

const pageSize = 1000

var errBrokenOff = errors.New("the listing was cut short")

func folderKey(name string) string { return strings.TrimPrefix(name+"/", "/") }

func inFolder(name string) *blob.ListOptions {
	return &blob.ListOptions{Prefix: folderKey(name), Delimiter: "/"}
}

// stat lists first, since some servers answer for a folder as if it were an empty file.
func (b *bucket) stat(ctx context.Context, name string) (Info, error) {
	var children []*blob.ListObject
	listErr := b.request(ctx, "list "+folderKey(name), func(ctx context.Context, _ func()) (err error) {
		children, _, err = b.page(ctx, blob.FirstPageToken, 1, inFolder(name))
		return err
	})
	// Credentials that may only read can still open a file.
	if len(children) > 0 || name == "" || listErr != nil && !errors.Is(listErr, fs.ErrPermission) {
		return Info{Name: path.Base(name), IsDir: true}, listErr
	}
	attributes, err := b.attributes(ctx, name)
	// Without a listing, a name that is no file may still be a folder.
	if listErr != nil && errors.Is(err, fs.ErrNotExist) {
		return Info{}, listErr
	}
	if err != nil {
		return Info{}, err
	}
	return Info{Name: path.Base(name), Size: attributes.Size, Modified: attributes.ModTime}, nil
}

func (b *bucket) list(ctx context.Context, name string) ([]Info, error) {
	options := inFolder(name)
	objects, err := b.objects(ctx, options)
	// S3 reports retrieved objects only on request, and a server with no archive tier may refuse that request.
	if err == nil && slices.ContainsFunc(objects, inGlacier) {
		options.BeforeList = askForRestoreStatus
		objects, err = b.objects(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	var entries []Info
	for _, object := range objects {
		// A key may be any text, but an entry must be a direct child of the folder.
		child := strings.TrimSuffix(strings.TrimPrefix(object.Key, folderKey(name)), "/")
		if strings.Trim(child, ".") == "" || strings.Contains(child, "/") {
			continue
		}
		info := Info{Name: child, IsDir: object.IsDir, Size: object.Size, Modified: object.ModTime}
		if info.Archived, info.Retrieved, err = b.archiveTier(ctx, object); err != nil {
			return nil, err
		}
		entries = append(entries, info)
	}
	return entries, nil
}

// objects follows the page tokens itself. gocloud's iterator ends with io.EOF, which a broken connection's error wraps too.
func (b *bucket) objects(ctx context.Context, options *blob.ListOptions) ([]*blob.ListObject, error) {
	var all []*blob.ListObject
	for token := blob.FirstPageToken; len(token) > 0; {
		err := b.request(ctx, "list "+options.Prefix, func(ctx context.Context, _ func()) error {
			objects, next, err := b.page(ctx, token, pageSize, options)
			if err == nil {
				all, token = append(all, objects...), next
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (b *bucket) page(ctx context.Context, token []byte, size int, options *blob.ListOptions) (objects []*blob.ListObject, next []byte, err error) {
	// gocloud's drivers panic on a response that lacks its content.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%w: %v", errBrokenOff, fault)
		}
	}()
	return b.ListPage(ctx, token, size, options)
}

func inGlacier(object *blob.ListObject) bool {
	var listed types.Object
	return object.As(&listed) && (listed.StorageClass == types.ObjectStorageClassGlacier || listed.StorageClass == types.ObjectStorageClassDeepArchive)
}

func askForRestoreStatus(as func(any) bool) error {
	var input *s3.ListObjectsV2Input
	if as(&input) {
		input.OptionalObjectAttributes = []types.OptionalObjectAttributes{types.OptionalObjectAttributesRestoreStatus}
	}
	return nil
}

// Intelligent-Tiering archives only files of at least 128 KB that were not read for 90 days. These bounds leave
// a margin, and spare a request for each of the change log's many small files.
const (
	leastTieredSize = 100_000
	leastTieredAge  = 60 * 24 * time.Hour
)

// archiveTier names only tiers whose files cannot be read at once. So it leaves out S3's GLACIER_IR and all of Google's classes.
func (b *bucket) archiveTier(ctx context.Context, object *blob.ListObject) (tier string, retrieved bool, err error) {
	var azure container.BlobItem
	if object.As(&azure) && azure.Properties.AccessTier != nil && *azure.Properties.AccessTier == container.AccessTierArchive {
		return string(container.AccessTierArchive), false, nil
	}
	var listed types.Object
	if !object.As(&listed) {
		return "", false, nil
	}
	if inGlacier(object) {
		status := listed.RestoreStatus
		return string(listed.StorageClass), status != nil && !aws.ToBool(status.IsRestoreInProgress) && status.RestoreExpiryDate != nil, nil
	}
	if listed.StorageClass != types.ObjectStorageClassIntelligentTiering || object.Size < leastTieredSize || time.Since(object.ModTime) < leastTieredAge {
		return "", false, nil
	}
	// A listing has the same class for all of Intelligent-Tiering's tiers.
	attributes, err := b.attributes(ctx, object.Key)
	var head s3.HeadObjectOutput
	if errors.Is(err, fs.ErrNotExist) {
		return "", false, nil
	}
	if err != nil || !attributes.As(&head) {
		return "", false, err
	}
	return string(head.ArchiveStatus), false, nil
}
