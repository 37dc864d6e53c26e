package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"gocloud.dev/blob"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// bucket is a bucket or a container in any of the supported clouds.
type bucket struct {
	*blob.Bucket
	// location is as the operator gave it.
	location *url.URL
	timeout  time.Duration
	// s3 and resolver are nil on other clouds.
	s3       *s3.Client
	resolver *regionResolver
	// createOnly makes an upload conditional, without which Google's client does not repeat a failed part.
	createOnly bool
}

func openBucket(ctx context.Context, u *url.URL, o Options) (b *bucket, err error) {
	b = &bucket{location: u, timeout: cmp.Or(o.Timeout, 2*time.Minute), createOnly: u.Scheme == "gs"}
	// The clients keep this context for renewing their credentials, also while a failed backup clears up.
	switch ctx = context.WithoutCancel(ctx); u.Scheme {
	case "s3":
		err = b.openS3(ctx)
	case "gs":
		b.Bucket, err = openGoogle(ctx, u)
	default:
		b.Bucket, err = openAzure(ctx, u)
	}
	if err != nil && !errors.Is(err, ErrLocation) {
		err = cloudError{errSettings, err, b}
	}
	return b, err
}

func (b *bucket) attributes(ctx context.Context, name string) (attributes *blob.Attributes, err error) {
	err = b.request(ctx, "stat "+name, func(ctx context.Context, _ func()) (err error) {
		attributes, err = b.Attributes(ctx, name)
		return err
	})
	return attributes, err
}

const (
	// S3 takes at most 10,000 parts, of at least 5 MiB. The clients hold each part in flight in memory.
	smallestPart  = 5 << 20
	mostParts     = 9000
	partsInFlight = 4
)

func (b *bucket) write(ctx context.Context, name string, content *io.SectionReader, moved io.Writer) error {
	options := &blob.WriterOptions{
		ContentType: "application/octet-stream", IfNotExist: b.createOnly,
		BufferSize: int(max(smallestPart, content.Size()/mostParts)), MaxConcurrency: partsInFlight,
	}
	return b.request(ctx, "upload "+name, func(ctx context.Context, alive func()) error {
		// Ending the context is what abandons an upload.
		ctx, abandon := context.WithCancel(ctx)
		defer abandon()
		writer, err := b.NewWriter(ctx, name, options)
		if err != nil {
			return err
		}
		if _, err = io.Copy(io.MultiWriter(writer, moved, pulse(alive)), io.NewSectionReader(content, 0, content.Size())); err != nil {
			abandon()
		}
		closeErr := writer.Close()
		if err == nil || errors.Is(err, io.ErrClosedPipe) {
			err = cmp.Or(closeErr, err)
		}
		if answerIn(err).status == http.StatusPreconditionFailed && b.hasArrived(context.WithoutCancel(ctx), name, content.Size()) {
			return nil
		}
		return err
	})
}

// hasArrived reports whether an existing file is from an earlier attempt of this upload, whose response was lost.
// Create-only credentials cannot check that, but names are random and uploads are atomic, so it must be the same file.
func (b *bucket) hasArrived(ctx context.Context, name string, size int64) bool {
	there, err := b.attributes(ctx, name)
	return errors.Is(err, fs.ErrPermission) || err == nil && there.Size == size
}

type pulse func()

func (p pulse) Write(data []byte) (int, error) {
	p()
	return len(data), nil
}

func (b *bucket) remove(ctx context.Context, name string) error {
	return b.request(ctx, "delete "+name, func(ctx context.Context, _ func()) error { return b.Delete(ctx, name) })
}

func (b *bucket) open(ctx context.Context, name string, offset int64) (io.ReadCloser, error) {
	d := &download{bucket: b, key: name, offset: offset}
	d.ctx, d.stop = context.WithCancel(ctx)
	if err := b.retry(ctx, d.connect); err != nil {
		d.stop()
		return nil, err
	}
	return d, nil
}

// download reads an object over as many connections as it takes.
type download struct {
	*bucket
	ctx    context.Context
	stop   func()
	key    string
	offset int64

	body   *blob.Reader
	hangUp func()
	// current is the request that body answers.
	current verbose.Request
}

// connect gives the connection a context of its own, since it outlives the attempt.
func (d *download) connect(attempt context.Context, _ func()) (err error) {
	ctx, hangUp := context.WithCancel(d.ctx)
	defer context.AfterFunc(attempt, hangUp)()
	d.hangUp = hangUp
	d.current = d.startRequest(ctx, fmt.Sprintf("download %s from byte %d", d.key, d.offset))
	if d.body, err = d.NewRangeReader(ctx, d.key, d.offset, -1, nil); err != nil {
		d.current.Log(resultOf(err))
	}
	return err
}

func (d *download) Read(p []byte) (n int, err error) {
	ended := false
	err = d.retry(d.ctx, func(attempt context.Context, alive func()) (err error) {
		if d.body == nil {
			if err := d.connect(attempt, alive); err != nil {
				return err
			}
		}
		defer context.AfterFunc(attempt, d.hangUp)()
		n, err = d.body.Read(p)
		d.offset += int64(n)
		if ended = d.offset >= d.body.Size(); n > 0 || ended || err == nil {
			return nil
		}
		d.disconnect()
		return fmt.Errorf("the connection broke: %v", err) //nolint:errorlint // A wrapped EOF would look like the end of the file.
	})
	switch {
	case err != nil:
		return 0, &fs.PathError{Op: "download", Path: Path{name: d.key, bucket: d.location}.Label(), Err: err}
	case ended && n == 0:
		return 0, io.EOF
	}
	return n, nil
}

func (d *download) disconnect() {
	if d.body != nil {
		d.current.Log(fmt.Sprintf("read to byte %d of %d", d.offset, d.body.Size()))
		d.hangUp()
		_ = d.body.Close()
		d.body = nil
	}
}

func (d *download) Close() error {
	d.disconnect()
	d.stop()
	return nil
}
