package snapshot

import (
	"context"
	"reflect"
)

// checkFilteredAgrees holds the way for millions of keys to the result of the exact one, which the server vouches for.
func checkFilteredAgrees(ctx context.Context, t fataler, f *File) {
	for _, exact := range []int{0, 5} {
		c := contents{keys: f.contents.keys}
		must(c.findLive(newWalker(ctx, f.file, f.header), exact))
		if c.info.Keys != f.contents.info.Keys || !reflect.DeepEqual(c.live, f.contents.live) {
			t.Fatal("past", exact, "keys the filter finds", c.info.Keys, "and not", f.contents.info.Keys)
		}
	}
}
