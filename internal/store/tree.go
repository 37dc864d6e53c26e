package store

import (
	"context"
	"strings"

	"gocloud.dev/blob"
)

// ListFolders returns the files of each subfolder whose name has a prefix, with one request for a thousand files.
// It returns nothing for a folder on this machine, which gains nothing by it, and leaves out which files are archived.
func (p Path) ListFolders(ctx context.Context, prefix string) (map[string][]Info, error) {
	b, isBucket := p.driver.(*bucket)
	if !isBucket {
		return nil, nil
	}
	objects, err := b.objects(ctx, &blob.ListOptions{Prefix: folderKey(p.name) + prefix})
	folders := map[string][]Info{}
	for _, object := range objects {
		if folder, name, isBelow := strings.Cut(strings.TrimPrefix(object.Key, folderKey(p.name)), "/"); isBelow {
			folders[folder] = append(folders[folder], Info{Name: name, Size: object.Size, Modified: object.ModTime})
		}
	}
	return folders, p.failed("list", err)
}
