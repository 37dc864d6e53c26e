package etcd

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// index answers ranges as etcd does, and counts what that would cost.
type index struct {
	etcdserverpb.KVClient
	keys             []string
	walked, requests int
}

func (x *index) Txn(_ context.Context, txn *etcdserverpb.TxnRequest, _ ...grpc.CallOption) (*etcdserverpb.TxnResponse, error) {
	x.requests++
	answer := &etcdserverpb.TxnResponse{}
	for _, op := range txn.Success {
		r := op.GetRequestRange()
		from, _ := slices.BinarySearch(x.keys, string(r.Key))
		to, _ := slices.BinarySearch(x.keys, string(r.RangeEnd))
		if string(r.RangeEnd) == noEnd {
			to = len(x.keys)
		} else if string(r.RangeEnd) <= string(r.Key) {
			return nil, fmt.Errorf("the range from %q to %q is empty", r.Key, r.RangeEnd)
		}
		x.walked += to - from
		page := &etcdserverpb.RangeResponse{Count: int64(to - from), More: int64(to-from) > r.Limit}
		for _, key := range x.keys[from:min(to, from+int(r.Limit))] {
			page.Kvs = append(page.Kvs, &mvccpb.KeyValue{Key: []byte(key)})
		}
		answer.Responses = append(answer.Responses, &etcdserverpb.ResponseOp{Response: &etcdserverpb.ResponseOp_ResponseRange{ResponseRange: page}})
	}
	return answer, nil
}

func (x *index) view() *View {
	return &View{client: &clientv3.Client{KV: clientv3.NewKVFromKVClient(x, nil)}}
}

func newIndex(count int, key func(i int) string) *index {
	x := &index{}
	for i := range count {
		x.keys = append(x.keys, key(i))
	}
	slices.Sort(x.keys)
	x.keys = slices.Compact(x.keys)
	return x
}

func TestAScanTakesLinearTime(t *testing.T) {
	// Without a pager, etcd would walk past each of these keys 100 times.
	const count, maxWalks, maxRequests = 200_000, 10, 450
	random := rand.New(rand.NewPCG(1, 2))
	drawn := func(alphabet string, length int) string {
		key := make([]byte, length)
		for i := range key {
			key[i] = alphabet[random.IntN(len(alphabet))]
		}
		return string(key)
	}
	for name, key := range map[string]func(i int) string{
		"numbered":         func(i int) string { return fmt.Sprint("/registry/configmaps/default/settings-", i) },
		"padded":           func(i int) string { return fmt.Sprintf("/queue/%020d", i) },
		"large namespaces": func(i int) string { return fmt.Sprintf("/registry/pods/team-%d/web-%x", i%7, random.Uint32()) },
		"small namespaces": func(i int) string { return fmt.Sprintf("/registry/pods/team-%d/web-%d", i%900, i) },
		"capitals":         func(int) string { return drawn("ABCDEFGHIJKLMNOPQRSTUVWXYZ", 8) },
		"binary": func(int) string {
			return string([]byte{byte(random.Uint32()), byte(random.Uint32()), byte(random.Uint32())})
		},
		"extreme bytes": func(int) string { return drawn("\x00\x01\xfe\xff", 1+random.IntN(30)) },
	} {
		x := newIndex(count, key)
		scan := func(boundaries []string) {
			var got []string
			err := x.view().Scan(t.Context(), boundaries, false, func(key, _ []byte, _ int64) error {
				got = append(got, string(key))
				return nil
			})
			if err != nil || !slices.Equal(got, x.keys) {
				t.Errorf("%s: got %d of %d keys, and %v", name, len(got), len(x.keys), err)
			}
		}
		scan(nil)
		walks := float64(x.walked) / float64(len(x.keys))
		t.Logf("%s: %.1f walks, %d requests", name, walks, x.requests)
		if walks > maxWalks || x.requests > maxRequests {
			t.Errorf("%s: want at most %d walks and %d requests", name, maxWalks, maxRequests)
		}
		scan([]string{x.keys[5000], x.keys[5000] + "\x00", x.keys[70_000] + "a"})
	}
}

func TestAPrefixIsReadToItsEndAndNoFurther(t *testing.T) {
	x := newIndex(60_000, func(i int) string { return fmt.Sprintf("/%c/%d", 'a'+i%3, i) })
	var got []string
	err := x.view().Under(t.Context(), "/b/", func(key, _ []byte) error {
		got = append(got, string(key))
		return nil
	})
	if err != nil || !slices.Equal(got, x.keys[20_000:40_000]) {
		t.Errorf("got %d keys, and %v", len(got), err)
	}
}

func TestWeighingManySmallPartsTakesLinearTime(t *testing.T) {
	const count = 100_000
	x := newIndex(count, func(i int) string { return fmt.Sprintf("/type-%d/team-%d/%d", i%2, i%998, i) })
	folders := func(depth int) func(string) string {
		return func(key string) string { return strings.Join(strings.SplitAfter(key, "/")[:depth+1], "") }
	}
	var added int64
	total, err := x.view().Weigh(t.Context(), Scale{Section: folders(1), Part: folders(2), Add: func(w Weight) { added += w.Keys }})
	// Without a pager, it would be 390 walks.
	if walks := x.walked / count; err != nil || total != count || added != count || walks > 70 {
		t.Errorf("got %d and %d keys after %d walks, and %v", total, added, walks, err)
	}
}
