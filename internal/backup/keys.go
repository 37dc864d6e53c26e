package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"io"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// readKeys takes the keys for encryption at rest from the masters' files.
func (b *Backup) readKeys() error {
	b.keys = kube.Keyring{}
	return b.eachFile(func(_ *tar.Header, content io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(content, nodes.MaxFileSize))
		if !bytes.Contains(text, []byte("EncryptionConfig")) {
			return err
		}
		if more, err := kube.ParseKeyring(text); err == nil {
			b.keys = b.keys.With(more)
		}
		return err
	})
}

// Keys returns the keys for encryption at rest that the backup has, or has been given.
func (b *Backup) Keys() kube.Keyring { return b.keys }

// storedKeys are those of the masters whose files go into the backup.
func (p *Prepared) storedKeys() (keys kube.Keyring) {
	for _, master := range p.files {
		keys = keys.With(p.facts.Master(master.name).Keyring)
	}
	return keys
}

// AddKeys gives the backup more keys for encryption at rest. If they decrypt more of it, its Summary is made again.
func (b *Backup) AddKeys(ctx context.Context, keys kube.Keyring) error {
	b.keys = b.keys.With(keys)
	if !b.Summary.Unlocks(keys) {
		return nil
	}
	return b.readSummary(ctx)
}
