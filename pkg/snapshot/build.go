package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/types"
	etcdutl "go.etcd.io/etcd/etcdutl/v3/snapshot"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/internal/etcdpanic"
)

// Cluster describes the cluster to start from a snapshot.
type Cluster struct {
	// Token and the peer URLs decide the new IDs. Use a new token each time, so that members of the old cluster cannot be
	// mistaken for members of the new one.
	Token string
	// Members needs Name and PeerURLs. All of them become voting members.
	Members []Member
	// Revision is the exact revision to start at. It is marked compacted, so that
	// every watcher lists again, and must be above the snapshot's.
	Revision int64
	// Edits are made to the data, as one transaction at the revision before Revision.
	Edits []Edit
}

// Edit gives a key that exists another value, or deletes it if Value is nil.
type Edit struct{ Key, Value []byte }

// Built lists the files that Build made.
type Built struct {
	// ClusterID is in hexadecimal.
	ClusterID string
	// Database is the path of member/snap/db, the same for every member.
	Database string
	// Members is in the order of Cluster.Members.
	Members []BuiltMember
}

// BuiltMember lists one member's own files. Their base names must be kept.
type BuiltMember struct {
	// ID is in hexadecimal.
	Name, ID string
	// Snap goes in member/snap and WAL in member/wal.
	Snap, WAL string
}

// Build makes the files of the members' data directories in a new folder under
// dir, and removes that folder on failure, with a disposable file that it has moved
// there. It needs disk space for one database if BuildCopies says so, and 64 MB for each
// member, plus 64 MB. It looks up no names and logs nothing.
// The database has no alarm. It has no old revisions or free pages either, unless those take under a twentieth of it.
// The files are for copying to the members, so it does not sync the database.
//
// A write that fails inside etcd's libraries is returned as an error, but leaves
// a few goroutines and open files behind until the program ends.
func (f *File) Build(ctx context.Context, dir string, c Cluster) (Built, error) {
	if err := f.checkCanStartAt(c.Revision); err != nil {
		return Built{}, err
	}
	if len(c.Edits) > 0 && c.Revision-1 == f.contents.info.Revision {
		return Built{}, fmt.Errorf("the new revision %d leaves none for the edits", c.Revision)
	}
	peers, err := c.initialCluster()
	if err != nil {
		return Built{}, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return Built{}, err
	}
	if dir, err = os.MkdirTemp(dir, "cluster-"); err != nil {
		return Built{}, err
	}
	var built Built
	err = etcdpanic.Catch(func(lg *zap.Logger) (err error) {
		built, err = f.build(ctx, lg, dir, c, peers)
		return err
	})
	if err != nil {
		_ = os.RemoveAll(dir)
		return Built{}, fmt.Errorf("build the members' files: %w", err)
	}
	return built, nil
}

func (f *File) checkCanStartAt(revision int64) error {
	if err := f.contents.freeListErr; err != nil {
		return err
	}
	if have := f.contents.info.Revision; revision <= have {
		return fmt.Errorf("the new revision %d is not above the snapshot's, %d", revision, have)
	}
	return nil
}

// initialCluster returns the members in the form of etcd's --initial-cluster.
func (c Cluster) initialCluster() (string, error) {
	if len(c.Members) == 0 {
		return "", errors.New("the new cluster has no members")
	}
	var pairs []string
	seen := map[string]bool{}
	for _, m := range c.Members {
		if m.Name == "" || seen[m.Name] {
			return "", fmt.Errorf("the member name %q is empty or used twice", m.Name)
		}
		seen[m.Name] = true
		if _, err := types.NewURLs(m.PeerURLs); err != nil {
			return "", fmt.Errorf("the peer URLs of %q: %w", m.Name, err)
		}
		for _, peerURL := range m.PeerURLs {
			if strings.ContainsAny(m.Name, ",=") || strings.Contains(peerURL, ",") {
				return "", fmt.Errorf("etcd cannot list the member %q at %q: commas and equals signs are its separators", m.Name, peerURL)
			}
			pairs = append(pairs, m.Name+"="+peerURL)
		}
	}
	return strings.Join(pairs, ","), nil
}

// build has etcdutl restore an empty database for each member, since a member's
// WAL does not depend on the data, and then prepares the real database once.
func (f *File) build(ctx context.Context, lg *zap.Logger, dir string, c Cluster, peers string) (Built, error) {
	urls, err := types.NewURLsMap(peers)
	if err != nil {
		return Built{}, err
	}
	cluster, err := membership.NewClusterFromURLsMap(lg, c.Token, urls)
	if err != nil {
		return Built{}, err
	}
	empty := filepath.Join(dir, "empty")
	if err := writeEmptyDatabase(empty); err != nil {
		return Built{}, err
	}
	built := Built{ClusterID: cluster.ID().String(), Database: filepath.Join(dir, "db")}
	restored := filepath.Join(dir, "restored")
	for i, m := range c.Members {
		if err := ctx.Err(); err != nil {
			return Built{}, err
		}
		dataDir := filepath.Join(dir, strconv.Itoa(i))
		// With the member's own URLs in both lists, etcd resolves no names.
		if err := etcdutl.NewV3(lg).Restore(etcdutl.RestoreConfig{
			SnapshotPath: empty, SkipHashCheck: true, OutputDataDir: dataDir,
			Name: m.Name, PeerURLs: m.PeerURLs, InitialCluster: peers, InitialClusterToken: c.Token,
		}); err != nil {
			return Built{}, err
		}
		snapDir := filepath.Join(dataDir, "member", "snap")
		member := BuiltMember{Name: m.Name, ID: cluster.MemberByName(m.Name).ID.String()}
		if member.Snap, err = onlyFile(snapDir, ".snap"); err != nil {
			return Built{}, err
		}
		if member.WAL, err = onlyFile(filepath.Join(dataDir, "member", "wal"), ".wal"); err != nil {
			return Built{}, err
		}
		if err := os.Rename(filepath.Join(snapDir, "db"), restored); err != nil {
			return Built{}, err
		}
		built.Members = append(built.Members, member)
	}
	if err := f.placeDatabase(ctx, built.Database); err != nil {
		return Built{}, err
	}
	if err := prepareDatabase(built.Database, restored, c); err != nil {
		return Built{}, err
	}
	return built, errors.Join(os.Remove(empty), os.Remove(restored))
}

func onlyFile(dir, suffix string) (string, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", err
	}
	var found []string
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), suffix) {
			found = append(found, filepath.Join(dir, entry.Name()))
		}
	}
	if len(found) != 1 {
		return "", fmt.Errorf("etcdutl wrote %d %s files, not one", len(found), suffix)
	}
	return found[0], nil
}
