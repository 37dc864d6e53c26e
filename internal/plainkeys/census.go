package plainkeys

import (
	"cmp"
	"slices"
	"strings"
)

// maxPrefixes bounds a census of keys that have no slash, each of which is a prefix of its own.
const maxPrefixes = 10_000

// Census counts keys by their first part, such as /service/.
type Census map[Bytes]int

// Add counts a key.
func (c Census) Add(key string) {
	if len(key) > 1 {
		if i := strings.IndexByte(key[1:], '/'); i >= 0 {
			key = key[:i+2]
		}
	}
	if c[Bytes(key)] > 0 || len(c) < maxPrefixes {
		c[Bytes(key)]++
	}
}

// Count is the number of keys with a prefix.
type Count struct {
	Prefix Bytes `json:"prefix"`
	Keys   int   `json:"keys"`
}

// Top returns the prefixes with the most keys.
func (c Census) Top(n int) []Count {
	var all []Count
	for prefix, keys := range c {
		all = append(all, Count{prefix, keys})
	}
	slices.SortFunc(all, func(a, b Count) int { return cmp.Or(b.Keys-a.Keys, cmp.Compare(a.Prefix, b.Prefix)) })
	return all[:min(n, len(all))]
}
