package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/memory"
	"github.com/etcd-restore/etcd-restore/internal/seal"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

type masterFiles struct {
	name string
	cluster.Config
}

// readFiles reads the files of every master that answers. A snapshot without some master's files is far better than none.
func (p *Prepared) readFiles(ctx context.Context) {
	p.Masters, p.Uncovered = []Covered{}, []Uncovered{}
	uncovered := func(name string, reason error) {
		p.Uncovered = append(p.Uncovered, Uncovered{name, reason.Error()})
		p.report.Warn("the files of %s are not in the backup: %v", name, reason)
	}
	read := make([]cluster.Config, len(p.facts.Masters))
	for i, err := range wait.Each(p.facts.Masters, func(i int, m *cluster.Master) (err error) {
		if len(m.Components()) == 0 {
			return m.LayoutErr
		}
		read[i], err = p.readConfig(ctx, m)
		return err
	}) {
		name := p.facts.Masters[i].Name
		if unread := p.facts.Masters[i].KeyringErr; unread != nil {
			p.report.Warn("on %s, %v; without the encryption keys, the Secrets in the backup cannot be read", name, unread)
		}
		if omits := p.facts.Masters[i].Omits; omits != "" {
			p.report.Warn("on %s, %s", name, omits)
		}
		if err != nil {
			uncovered(name, err)
			continue
		}
		for _, file := range read[i].Skipped {
			p.report.Warn("%s on %s is not in the backup: the file is too large to be configuration, or reading it is not permitted", file, name)
		}
		for _, included := range p.options.Include {
			if !read[i].Tree().Knows(included) && !slices.Contains(read[i].Skipped, included) {
				p.report.Warn("--include %s: %s has no such file; if the backup runs in a pod, mount that path below --host-root", included, name)
			}
		}
		p.Masters = append(p.Masters, Covered{Name: name, Files: len(read[i].Files), Skipped: read[i].Skipped, Layout: read[i].Layout})
		p.files = append(p.files, masterFiles{name, read[i]})
	}
	for _, absent := range p.facts.Missing {
		uncovered(absent.Name, absent.Err)
	}
	for _, member := range p.sources[0].Members {
		listed := slices.ContainsFunc(p.Uncovered, func(u Uncovered) bool { return cluster.Names(u.Name, member) })
		if !listed && p.facts.Master(member.Name) == nil {
			p.Uncovered = append(p.Uncovered, Uncovered{cluster.Label(member), "the member's host was not contacted"})
		}
	}
	if len(p.Masters) == 0 && p.sources[0].Status.Prefix == "" {
		p.report.Note("The backup holds only etcd's data, and no member's settings or certificates; --node or --local includes them")
	} else if len(p.Masters) == 0 {
		p.report.Warn("the backup holds no master's files, such as the keys for encryption at rest; use --node or --local to include them")
	}
}

// maxConfigSize is the most that one master's files may come to with --include. More could make the backup too large to open.
const maxConfigSize = 32 << 20

// readConfig does without the included paths if they are too much, since a backup without them is far better than none.
func (p *Prepared) readConfig(ctx context.Context, m *cluster.Master) (cluster.Config, error) {
	include := slices.DeleteFunc(slices.Clone(p.options.Include), func(name string) bool {
		isData := hostfiles.Within(m.DataDir, name) || hostfiles.Within(name, m.DataDir) || hostfiles.Within(m.WALDir, name) || hostfiles.Within(name, m.WALDir)
		if isData {
			p.report.Warn("--include %s is left out on %s, since it overlaps etcd's data", name, m.Name)
		}
		return isData
	})
	config, err := m.ReadConfig(ctx, include...)
	var size int64
	for _, file := range config.Files {
		size += file.Size
	}
	if size <= maxConfigSize || len(include) == 0 {
		return config, err
	}
	p.report.Warn("--include is left out on %s, since the files come to %s, and the limit is %s", m.Name, humanize.IBytes(uint64(size)), humanize.IBytes(maxConfigSize))
	return m.ReadConfig(ctx)
}

// folderOf turns a member's name, which may be any text, into a safe folder name.
func folderOf(master string) string {
	folder := url.PathEscape(master)
	if strings.Trim(folder, ".") == "" {
		return "_" + folder
	}
	return folder
}

func writeArchive(file string, recipients seal.Recipients, masters []masterFiles, now time.Time) (*Payload, error) {
	plain := newDigester()
	stored, err := pack(file, recipients, func(w io.Writer) error {
		archive := tar.NewWriter(io.MultiWriter(w, plain))
		for _, master := range masters {
			for _, file := range master.Files {
				header := &tar.Header{Name: folderOf(master.name) + file.Path, Mode: int64(file.Mode), Uid: file.UID, Gid: file.GID, Size: int64(len(file.Data)), ModTime: now}
				if err := archive.WriteHeader(header); err != nil {
					return err
				}
				if _, err := archive.Write(file.Data); err != nil {
					return err
				}
			}
		}
		return archive.Close()
	})
	return &Payload{Stored: stored, Plain: plain.digest()}, err
}

// A few masters' configuration comes to a few megabytes.
const (
	maxArchiveSize      = 256 << 20
	maxArchivePlainSize = 64 << 30
	// maxArchiveWindow is what the zstd command accepts by default. A backup uses far less.
	maxArchiveWindow = 128 << 20
)

// readArchive checks the masters' files against the manifest, and keeps them in memory.
func (b *Backup) readArchive(ctx context.Context) (err error) {
	if b.Manifest.Files == nil {
		return nil
	}
	var stored bytes.Buffer
	file := b.stored.Dir().Join(b.Manifest.named(filesFile))
	storedSize, plainSize := b.Manifest.Files.Stored.Size, b.Manifest.Files.Plain.Size
	if storedSize > maxArchiveSize || plainSize > maxArchivePlainSize {
		return inFile(file.Label(), snapshot.ErrTooLarge)
	}
	// The archive is held as it is stored, decrypted and unpacked, each in a buffer that grows.
	if err := memory.Check(4*storedSize + 3*plainSize); err != nil {
		return inFile(file.Label(), err)
	}
	if err = checkStored(ctx, file, b.Manifest.Files.Stored, &stored); err == nil {
		b.archive, err = io.ReadAll(b.options.Identities.Decrypt(&stored))
	}
	return inFile(file.Label(), err)
}

// MasterFiles returns the files of each master that the backup covers, at their paths on it.
func (b *Backup) MasterFiles() (map[string]hostfiles.Tree, error) {
	covered := map[string]hostfiles.Tree{}
	err := b.eachFile(func(header *tar.Header, content io.Reader) error {
		folder, name, _ := strings.Cut(path.Clean(header.Name), "/")
		data, err := io.ReadAll(io.LimitReader(content, nodes.MaxFileSize))
		if i := slices.IndexFunc(b.Manifest.Masters, func(m Covered) bool { return folderOf(m.Name) == folder }); i >= 0 {
			master := b.Manifest.Masters[i]
			if _, begun := covered[master.Name]; !begun {
				covered[master.Name] = hostfiles.NewTree(nil, master.Layout)
			}
			covered[master.Name].Put(nodes.File{Path: "/" + name, Mode: header.FileInfo().Mode().Perm(), UID: header.Uid, GID: header.Gid, Size: header.Size, Data: data})
		}
		return err
	})
	return covered, err
}

// eachFile reads the masters' files. The names are local paths.
func (b *Backup) eachFile(visit func(header *tar.Header, content io.Reader) error) error {
	if b.archive == nil {
		return nil
	}
	label := b.stored.Dir().Join(b.Manifest.named(filesFile)).Label()
	unpacked, err := zstd.NewReader(bytes.NewReader(b.archive), zstd.WithDecoderMaxWindow(maxArchiveWindow))
	if err != nil {
		return err
	}
	defer unpacked.Close()
	archive := tar.NewReader(io.LimitReader(unpacked, b.Manifest.Files.Plain.Size))
	left := b.Manifest.Files.Plain.Size
	for {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("%s: %w: %w", label, snapshot.ErrDamaged, err)
		case header.Typeflag != tar.TypeReg || !filepath.IsLocal(header.Name):
			return fmt.Errorf("%s: %w: the archive holds %q, which etcd-restore never writes", label, snapshot.ErrDamaged, header.Name)
		}
		// A sparse entry comes out larger than the archive that holds it.
		if left -= header.Size; left < 0 {
			return fmt.Errorf("%s: %w: the archive's files are larger than the manifest says", label, snapshot.ErrDamaged)
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}
