package backup

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// Copy is a backup in one store. It has an Error if it did not get there.
type Copy struct {
	Location string `json:"location"`
	Error    string `json:"error,omitempty"`
}

// pack compresses and encrypts into a file on this machine, so that every store and every retry gets the same bytes.
// Uploading straight from etcd would hold its snapshot open for as long as the slowest store needs.
func pack(path string, recipients seal.Recipients, write func(io.Writer) error) (Digest, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return Digest{}, err
	}
	stored := newDigester()
	sealed, err := recipients.Encrypt(io.MultiWriter(file, stored))
	if err != nil {
		return Digest{}, cmp.Or(err, file.Close())
	}
	// The default level takes longer than etcd needs to send the data, and gains little on Kubernetes' objects.
	compressor, err := zstd.NewWriter(sealed, zstd.WithEncoderLevel(zstd.SpeedFastest))
	if err == nil {
		err = cmp.Or(write(compressor), compressor.Close(), sealed.Close())
	}
	return stored.digest(), cmp.Or(err, file.Close())
}

// smallFile is a manifest, or a file that goes with it.
type smallFile struct {
	name    string
	content []byte
}

// sign returns the backup as a listing would show it, and its small files with the manifest last (invariant 12).
func (p *Prepared) sign(m *Manifest) (e Entry, files []smallFile, err error) {
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return e, nil, err
	}
	text = append(text, '\n')
	e = Entry{Manifest: m, Signature: signature.None(), Pinned: p.options.Pin, manifestSHA256: sumOf(text)}
	signer := p.signerAt(m.Created)
	if signer != nil {
		envelope, err := signer.Sign(signature.Manifest, text)
		if err != nil {
			return e, nil, fmt.Errorf("sign the backup: %w", err)
		}
		e.Signature, files = signer.Verdict(), append(files, smallFile{signatureFile, envelope})
	}
	if e.Pinned {
		head := e.newRecordHead()
		head.Time = m.Created
		pin, err := e.encodeRecord(pinnedRecord, head, signer)
		if err != nil {
			return e, nil, err
		}
		files = append(files, smallFile{pinnedFile, pin})
	}
	return e, append(files, smallFile{manifestFile, text}), nil
}

// publish copies a packed backup to every store at once. One that fails does not stop the others.
func (p *Prepared) publish(ctx context.Context, m *Manifest, files []smallFile, packed *scratch.Dir) (copies []Copy, errs []error) {
	copies = make([]Copy, len(p.targets))
	_ = progress.Do(p.report, "Storing the backup", m.Size()*int64(len(copies)), func(moved io.Writer) error {
		errs = wait.Each(p.targets, func(i int, t target) error {
			err := t.err
			if copies[i].Location = t.location; err == nil {
				copies[i].Location = t.path.Join(m.ID).String()
				err = p.copyTo(ctx, t.path.Join(m.ID), m, files, packed, moved)
			}
			if err != nil {
				copies[i].Error = err.Error()
				return fmt.Errorf("the copy in %s failed: %w", store.Label(t.location), err)
			}
			return nil
		})
		return cmp.Or(errs...)
	})
	return copies, errs
}

// copyTo writes the manifest last, once the store shows that the other files are complete (invariant 12).
func (p *Prepared) copyTo(ctx context.Context, to store.Path, m *Manifest, files []smallFile, packed *scratch.Dir, moved io.Writer) (err error) {
	defer func() {
		if err != nil {
			withdraw(ctx, to, m, files)
		}
	}()
	for _, payload := range m.payloads() {
		if err := upload(ctx, packed.Join(payload.name), payload.Stored.Size, to.Join(payload.name), moved); err != nil {
			return err
		}
	}
	for _, payload := range m.payloads() {
		if err := p.confirm(ctx, to.Join(payload.name), payload.Stored); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := to.Join(file.name).WriteBytes(ctx, file.content); err != nil {
			return err
		}
	}
	return nil
}

func upload(ctx context.Context, from string, size int64, to store.Path, moved io.Writer) error {
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	return to.Write(ctx, io.NewSectionReader(file, 0, size), moved)
}

// confirm reads a stored file back for a drill. Without a drill it checks only the size, unless the credentials are write-only.
func (p *Prepared) confirm(ctx context.Context, file store.Path, want Digest) error {
	if p.options.Drill {
		err := inFile(file.Label(), checkStored(ctx, file, want, io.Discard))
		if isAny(err, fs.ErrPermission, store.ErrArchived) {
			p.unread.Store(&err) // The drill fails, but the backup is still worth keeping.
			return nil
		}
		return err
	}
	switch info, err := file.Stat(ctx); {
	case errors.Is(err, fs.ErrPermission):
	case err != nil:
		return err
	case info.Size != want.Size:
		return fmt.Errorf("%s has %d of the %d bytes that were sent", file.Label(), info.Size, want.Size)
	}
	return nil
}

// withdraw deletes a failed copy, as far as the store allows; prune does the rest. The manifest may be stored even
// though its upload reported an error.
func withdraw(ctx context.Context, from store.Path, m *Manifest, files []smallFile) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if from.Join(manifestFile).Remove(ctx) == nil {
		for _, payload := range m.payloads() {
			_ = from.Join(payload.name).Remove(ctx)
		}
		for _, file := range files[:len(files)-1] {
			_ = from.Join(file.name).Remove(ctx)
		}
	}
}

// checkStored reads a whole file against its digest. What it reads is also written to w.
func checkStored(ctx context.Context, file store.Path, want Digest, w io.Writer) error {
	reader, err := file.Open(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }()
	defer context.AfterFunc(ctx, func() { closeOnDisk(reader) })()
	got := newDigester()
	_, err = io.Copy(io.MultiWriter(got, w), io.LimitReader(reader, want.Size+1))
	return cmp.Or(context.Cause(ctx), err, want.match(got.digest()))
}

// closeOnDisk interrupts the reading of a file on this machine. A download follows its context by itself.
func closeOnDisk(reader io.Reader) {
	if file, ok := reader.(*os.File); ok {
		_ = file.Close()
	}
}
