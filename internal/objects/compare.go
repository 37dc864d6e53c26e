package objects

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"slices"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// keysPerMark is a little under a page of the live cluster's keys.
const keysPerMark = 700

// indexed is one of the backup's keys. A randomly seeded hash stands in for the key, at a fraction of its memory.
type indexed struct {
	hash uint64
	at   snapshot.Revision
}

// comparison finds the keys that differ between a backup and the present, and hands them to a tally.
type comparison struct {
	backup  *Snapshot
	present Side
	seed    maphash.Seed
	index   []indexed // by hash
	seen    []bool
	marks   []string
	*tally
}

// Compare says what putting the backup in the present's place would change.
func Compare(ctx context.Context, backup *Snapshot, present Side, o DiffOptions) (*Diff, error) {
	c := &comparison{backup: backup, present: present, seed: maphash.MakeSeed()}
	if err := c.buildIndex(ctx); err != nil {
		return nil, err
	}
	c.start(o)
	done, err := c.byRevision(ctx)
	if err == nil && !done {
		c.start(o)
		err = c.byValue(ctx)
	}
	if err == nil {
		err = c.addRecreated(ctx)
	}
	if err != nil {
		return nil, err
	}
	return c.finish(), nil
}

func (c *comparison) start(o DiffOptions) {
	_, keys := c.present.identity()
	space := c.backup.space
	if space.Prefix == "" {
		space = c.present.Keyspace()
	}
	c.tally, c.seen = newTally(o, space, c.backup.keys.With(keys)), make([]bool, len(c.index))
}

func (c *comparison) buildIndex(ctx context.Context) error {
	c.index = make([]indexed, 0, c.backup.file.Info().Keys)
	err := c.backup.file.EachAt(ctx, func(key, _ []byte, at snapshot.Revision) error {
		hash := maphash.Bytes(c.seed, key)
		if c.index = append(c.index, indexed{hash, at}); hash%keysPerMark == 0 && string(key) != "\x00" {
			c.marks = append(c.marks, string(key))
		}
		return nil
	})
	slices.SortFunc(c.index, func(a, b indexed) int { return cmp.Compare(a.hash, b.hash) })
	slices.Sort(c.marks)
	return err
}

func (c *comparison) position(key []byte) (i int, found bool) {
	return slices.BinarySearchFunc(c.index, maphash.Bytes(c.seed, key), func(e indexed, hash uint64) int { return cmp.Compare(e.hash, hash) })
}

// look finds a present key in the backup.
func (c *comparison) look(key []byte) (at snapshot.Revision, found bool) {
	i, found := c.position(key)
	if !found {
		return at, false
	}
	c.seen[i] = true
	return c.index[i].at, true
}

// byRevision reads only the values whose revisions differ. Equal revisions mean equal values only if one side descends
// from the other, so it gives up unless all keys that are old enough confirm that.
func (c *comparison) byRevision(ctx context.Context) (done bool, err error) {
	if uid, _ := c.present.identity(); uid == "" || uid != c.backup.uid {
		return false, nil
	}
	then, now := c.backup.Revision(), c.present.Revision()
	var rewritten []string
	var equal, oldEnough int
	err = c.present.scan(ctx, c.marks, false, func(key, value []byte, revision int64) error {
		if now >= then && revision <= then {
			oldEnough++
		}
		switch at, found := c.look(key); {
		case !found:
			c.addOneSided(string(key), EffectDeleted)
		case at.Main == revision:
			equal++
		case !c.wants(string(key)):
		case len(value) > 0: // A snapshot always supplies the value.
			return c.compare(ctx, key, value)
		default:
			rewritten = append(rewritten, string(key))
		}
		return nil
	})
	for _, e := range c.index {
		if now < then && e.at.Main <= now {
			oldEnough++
		}
	}
	if err != nil || equal != oldEnough {
		return false, err
	}
	if len(rewritten) == 0 {
		return true, nil
	}
	return true, c.present.values(ctx, rewritten, func(key string, value []byte) error { return c.compare(ctx, []byte(key), value) })
}

func (c *comparison) byValue(ctx context.Context) error {
	return c.present.scan(ctx, c.marks, true, func(key, value []byte, _ int64) error { return c.compare(ctx, key, value) })
}

func (c *comparison) compare(ctx context.Context, key, now []byte) error {
	at, found := c.look(key)
	if !found {
		c.addOneSided(string(key), EffectDeleted)
		return nil
	}
	_, then, err := c.backup.file.At(ctx, at)
	if err == nil && !bytes.Equal(then, now) {
		c.addRewritten(string(key), now, then)
	}
	return err
}

func (c *comparison) addRecreated(ctx context.Context) error {
	var unseen []snapshot.Revision
	for i, e := range c.index {
		if c.seen[i] {
			continue
		}
		// Looking a key up costs ten times as much as reading it in a full scan.
		if unseen = append(unseen, e.at); len(unseen) > len(c.index)/10 {
			return c.backup.file.Each(ctx, func(key, _ []byte) error {
				if i, found := c.position(key); found && !c.seen[i] {
					c.addOneSided(string(key), EffectRecreated)
				}
				return nil
			})
		}
	}
	for _, at := range unseen {
		key, _, err := c.backup.file.At(ctx, at)
		if err != nil {
			return err
		}
		c.addOneSided(string(key), EffectRecreated)
	}
	return nil
}
