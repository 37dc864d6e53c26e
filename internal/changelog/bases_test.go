package changelog

import (
	"context"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
)

// backedUp is a cluster with one backup in its store.
type backedUp struct {
	Cluster
	stored Base
	taken  bool
}

func (c *backedUp) Signer() *signature.Signer { return nil }

func (c *backedUp) Bases(context.Context) ([]Base, error) { return []Base{c.stored}, nil }

func (c *backedUp) TakeBase(context.Context, etcd.Endpoint) (Base, error) {
	c.taken = true
	return Base{Created: time.Now()}, nil
}

// A restore can keep the cluster's ID, and a base can fall due before the new lineage's watch is noted.
func TestABackupFromBeforeALineageIsNotItsBase(t *testing.T) {
	lineage := &Lineage{EtcdClusterID: "same", Started: time.Now().Add(-time.Minute)}
	for after, wantTaken := range map[time.Duration]bool{-time.Second: true, time.Second: false} {
		cluster := &backedUp{stored: Base{EtcdClusterID: "same", Created: lineage.Started.Add(after)}}
		f := NewFollower(cluster, Options{BaseEvery: time.Hour}, progress.Silent{})
		if _, err := f.nextBase(t.Context(), baseState{lineage: lineage}); err != nil || cluster.taken != wantTaken {
			t.Errorf("with a backup %s after the start, a base was taken: %t, %v", after, cluster.taken, err)
		}
	}
}

func TestTheBackupOfAClonedDiskIsNoBase(t *testing.T) {
	f, l := &Follower{}, &Lineage{EtcdClusterID: "etcd"}
	f.options.BaseEvery = time.Hour
	for _, foreign := range []bool{false, true} {
		if f.canUse(Base{EtcdClusterID: "etcd", Created: time.Now(), Foreign: foreign}, l) == foreign {
			t.Errorf("with Foreign %t, the answer is wrong", foreign)
		}
	}
}
