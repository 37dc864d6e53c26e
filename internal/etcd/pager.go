package etcd

import (
	"context"
	"slices"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

const (
	// A range with more keys than longRange is divided, into parts that have at most shortRange where the cuts allow that.
	longRange  = 8 * maxPageKeys
	shortRange = 2 * maxPageKeys
	// nearFolders is how many folders above a page are expected to have names like those in the page.
	nearFolders = 3
	// Each guess costs etcd a count, so a range earns one more such folder for this many keys.
	keysPerFolder = 20 * maxPageKeys
)

// pager reads a range of keys a page at a time. For each page, etcd walks its index to the end of the requested range to
// count the keys, whatever the limit. Asking for all the rest each time would take quadratic time, so a pager divides a long range.
type pager struct {
	view *View
	// ends are those of the parts that are still to be read, in order. The last is the end of the range.
	ends     []string
	keysOnly bool
	// cuts divide the first part, if its last page has shown that it is long.
	cuts []string
	// longest is the most keys that a request has counted.
	longest int64
}

func isBefore(key, end string) bool { return key != noEnd && (end == noEnd || key < end) }

// next returns up to limit keys, starting at from, or none at the end of the range. from must be above the last page's keys.
func (p *pager) next(ctx context.Context, from string, limit int64) ([]*mvccpb.KeyValue, error) {
	if err := p.divide(ctx, from); err != nil {
		return nil, err
	}
	for len(p.ends) > 0 {
		end := p.ends[0]
		if end != noEnd && from >= end {
			p.ends = p.ends[1:]
			continue
		}
		options := []clientv3.OpOption{clientv3.WithRange(end), clientv3.WithLimit(limit)}
		if p.keysOnly {
			options = append(options, clientv3.WithKeysOnly())
		}
		answer, err := p.view.get(ctx, p.view.op(from, options...))
		if err != nil {
			return nil, err
		}
		page := answer.Responses[0].GetResponseRange()
		pairs := page.GetKvs()
		p.longest = max(p.longest, page.GetCount())
		if !page.GetMore() || len(pairs) == 0 {
			p.ends = p.ends[1:]
		} else if page.GetCount() > longRange {
			p.cuts = cutsAfter(pairs, end, nearFolders+int(page.GetCount()/keysPerFolder))
		}
		if len(pairs) > 0 {
			return pairs, nil
		}
		from = end
	}
	return nil, nil
}

// divide counts the keys between the cuts, which takes one walk in all, and keeps the cuts that are worth a request.
func (p *pager) divide(ctx context.Context, from string) error {
	cuts := slices.DeleteFunc(p.cuts, func(cut string) bool { return cut <= from })
	p.cuts = nil
	if len(cuts) == 0 {
		return nil
	}
	starts, ends := slices.Concat([]string{from}, cuts), slices.Concat(cuts, p.ends[:1])
	var gets []clientv3.Op
	for i, start := range starts {
		gets = append(gets, p.view.op(start, clientv3.WithRange(ends[i]), clientv3.WithCountOnly()))
	}
	var counts []int64
	for batch := range slices.Chunk(gets, valuesAtOnce) {
		answer, err := p.view.get(ctx, batch...)
		if err != nil {
			return err
		}
		for _, response := range answer.Responses {
			counts = append(counts, response.GetResponseRange().GetCount())
		}
	}
	var kept []string
	var keys int64
	for i, count := range counts {
		// A long part ends at its own cut, so that the next division sees which folder it is.
		if keys > shortRange || keys > 0 && keys+count > shortRange {
			kept = append(kept, starts[i])
			keys = 0
		}
		keys += count
	}
	p.ends = append(kept, p.ends...)
	return nil
}

// cutsAfter guesses where the keys between a page and the end of its range divide. A folder here is any prefix of the page's
// last key. It cuts at the end of each folder, and at the likely next bytes in the nearest folders and in the one that holds
// the whole range. A bad guess costs only time.
func cutsAfter(page []*mvccpb.KeyValue, end string, near int) (cuts []string) {
	first, last := string(page[0].Key), string(page[len(page)-1].Key)
	shared := 0
	for shared < min(len(first), len(last)-1) && first[shared] == last[shared] {
		shared++
	}
	var inPage [256]bool
	for _, pair := range page {
		for _, b := range pair.Key[shared:] {
			inPage[b] = true
		}
	}
	for depth := shared; ; depth-- {
		folder := last[:depth]
		folderEnd := clientv3.GetPrefixRangeEnd(folder)
		holdsAll, isNear := !isBefore(folderEnd, end), shared-depth < near
		for next := range 256 {
			if holdsAll && isUsualCut(next) || isNear && inPage[next] {
				cuts = append(cuts, folder+string([]byte{byte(next)}))
			}
		}
		if holdsAll {
			break
		}
		cuts = append(cuts, folderEnd)
	}
	slices.Sort(cuts)
	return slices.DeleteFunc(slices.Compact(cuts), func(cut string) bool { return cut <= last || !isBefore(cut, end) })
}

// isUsualCut is true of digits and letters, which most names are made of, and of a few other bytes.
func isUsualCut(b int) bool {
	return '0' <= b && b <= '9' || 'A' <= b && b <= 'Z' || 'a' <= b && b <= 'z' || b%16 == 0
}
