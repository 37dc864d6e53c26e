package etcd

import (
	"cmp"
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// etcd holds a whole page in memory, and any value may be 1.5 MiB.
	samplePageKeys = 64
	// This much is read of one part, and the rest of its keys are only counted.
	sampleKeys, sampleBytes = 256, 8 << 20
)

// Weight is the size of one key and its value, or an estimate for several keys that follow Key.
type Weight struct {
	Key         string
	Keys, Bytes int64
	// Rough is true if the keys are known only to be in Key's section, and not in its part.
	Rough bool
}

// Scale estimates what a large database's keys take, without loading the member: it makes one small request at a time, and
// counts most keys in etcd's index. Section and Part return a prefix of the key, or "" for a key that stands alone. Sections divide into parts.
type Scale struct {
	Section, Part func(key string) string
	Add           func(Weight)
}

// unread is the rest of a section.
type unread struct {
	last, end  string
	keys, mean int64
}

// Weigh first samples every section, so that an error or a deadline still leaves a rough figure for each. It then goes
// through their parts, the largest section first. total is the number of all keys.
func (v *View) Weigh(ctx context.Context, scale Scale) (total int64, err error) {
	sections, total, err := v.sampleSections(ctx, scale)
	slices.SortStableFunc(sections, func(a, b *unread) int { return cmp.Compare(b.keys*b.mean, a.keys*a.mean) })
	for _, section := range sections {
		if err == nil {
			err = v.sampleParts(ctx, scale, section)
		}
		if section.keys > 0 {
			scale.Add(Weight{Key: section.last, Keys: section.keys, Bytes: section.keys * section.mean, Rough: true})
		}
	}
	return total, err
}

func (v *View) sampleSections(ctx context.Context, scale Scale) (sections []*unread, total int64, err error) {
	r := &sampler{pager: pager{view: v, ends: []string{noEnd}}, limit: 8, prefixOf: scale.Section, add: scale.Add}
	for from := firstKey; ; {
		// The first request counts all keys.
		if more, err := r.read(ctx, from); err != nil || !more {
			return sections, r.longest, err
		}
		from = r.last + "\x00"
		if r.canSkip() {
			rest, err := r.countRest(ctx)
			if err != nil {
				return sections, r.longest, err
			}
			sections, from = append(sections, &rest), rest.end
		}
	}
}

func (v *View) sampleParts(ctx context.Context, scale Scale, section *unread) error {
	r := &sampler{pager: pager{view: v, ends: []string{section.end}}, limit: 8, prefixOf: scale.Part, add: func(w Weight) {
		section.keys -= w.Keys
		scale.Add(w)
	}}
	for from := section.last + "\x00"; section.keys > 0; {
		if more, err := r.read(ctx, from); err != nil || !more {
			return err
		}
		from = r.last + "\x00"
		if r.canSkip() && (r.keys >= sampleKeys || r.bytes >= sampleBytes) {
			rest, err := r.countRest(ctx)
			if err != nil {
				return err
			}
			r.add(Weight{Key: r.last, Keys: rest.keys, Bytes: rest.keys * rest.mean})
			from = rest.end
		}
	}
	return nil
}

// sampler reads pages, and keeps the totals of the prefix that it has got to.
type sampler struct {
	pager
	limit    int64
	prefixOf func(key string) string
	add      func(Weight)

	last, prefix string
	keys, bytes  int64
}

// read adds one page.
func (r *sampler) read(ctx context.Context, from string) (more bool, err error) {
	page, err := r.next(ctx, from, r.limit)
	if err != nil {
		return false, err
	}
	pageSize := int64(1)
	for _, pair := range page {
		r.last = string(pair.Key)
		if prefix := r.prefixOf(r.last); prefix != r.prefix {
			r.prefix, r.keys, r.bytes = prefix, 0, 0
		}
		size := int64(len(pair.Key) + len(pair.Value))
		r.add(Weight{Key: r.last, Keys: 1, Bytes: size})
		r.keys++
		r.bytes += size
		pageSize += size
	}
	r.limit = max(1, min(2*r.limit, r.limit*sampleBytes/pageSize, samplePageKeys))
	return len(r.ends) > 0, nil
}

func (r *sampler) canSkip() bool { return clientv3.GetPrefixRangeEnd(r.prefix) != noEnd }

// countRest counts the prefix's keys that were not read.
func (r *sampler) countRest(ctx context.Context) (unread, error) {
	rest := unread{last: r.last, end: clientv3.GetPrefixRangeEnd(r.prefix), mean: r.bytes / r.keys}
	answer, err := r.view.get(ctx, r.view.op(r.last+"\x00", clientv3.WithRange(rest.end), clientv3.WithCountOnly()))
	if err == nil {
		rest.keys = answer.Responses[0].GetResponseRange().GetCount()
	}
	return rest, err
}
