package changelog

import (
	"math/rand/v2"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
)

// floodedEtcd takes writes as fast as it serves a watch that is behind. Each revision has two writes.
type floodedEtcd struct {
	random   *rand.Rand
	revision int64
	value    []byte
	refuses  bool
	// next is each watch's next revision, by ID, or 0 once it is cancelled.
	next []int64
}

func (e *floodedEtcd) request(request *pb.WatchRequest) error {
	if create := request.GetCreateRequest(); create == nil {
		e.next[request.GetCancelRequest().WatchId] = 0
	} else if create.StartRevision > 0 {
		e.next = append(e.next, create.StartRevision)
	} else {
		e.next = append(e.next, e.revision+1)
	}
	return nil
}

func (e *floodedEtcd) round() (responses []*pb.WatchResponse) {
	e.revision += catchUpBatch
	for _, id := range e.random.Perm(len(e.next)) {
		if e.refuses && id > 0 {
			responses = append(responses, &pb.WatchResponse{WatchId: -1, Created: true, Canceled: true})
			e.next = e.next[:1]
			continue
		}
		var events []*mvccpb.Event
		for ; e.next[id] > 0 && e.next[id] <= e.revision && len(events) < 2*catchUpBatch; e.next[id]++ {
			event := &mvccpb.Event{Kv: &mvccpb.KeyValue{Key: []byte("key"), Value: e.value, ModRevision: e.next[id]}}
			events = append(events, event, event)
		}
		for len(events) > 0 {
			n := min(len(events), 1+e.random.IntN(700))
			responses = append(responses, &pb.WatchResponse{Header: &pb.ResponseHeader{Revision: e.revision}, WatchId: int64(id), Events: events[:n], Fragment: n < len(events)})
			events = events[n:]
		}
	}
	return responses
}

func TestAWatchThatIsBehindIsOvertaken(t *testing.T) {
	for what, c := range map[string]struct {
		etcd   floodedEtcd
		behind int64
	}{
		"a small gap":           {},
		"a second watch denied": {floodedEtcd{refuses: true}, 5500},
	} {
		for seed := range uint64(5) {
			e := c.etcd
			if got := e.follow(t, seed); got != c.behind {
				t.Errorf("%s, seed %d: the watch is %d revisions behind", what, seed, got)
			}
		}
	}
	large := floodedEtcd{value: make([]byte, 4<<10)}
	if got := large.follow(t, 0); got != 0 {
		t.Errorf("with more than can be held, the watch is %d revisions behind", got)
	}
}

func (e *floodedEtcd) follow(t *testing.T, seed uint64) (behind int64) {
	e.random, e.revision = rand.New(rand.NewPCG(seed, 0)), 5500
	var last int64
	r := relay{request: e.request, emit: func(o observed) {
		if last++; o.Number != last || len(o.Writes) != 2 {
			t.Fatalf("seed %d: got revision %d with %d writes; want %d", seed, o.Number, len(o.Writes), last)
		}
	}}
	must(0, r.create(0, 1))
	for range 20 {
		for _, response := range e.round() {
			if must(0, r.receive(response)); r.heldSize > heldBytes+8<<20 {
				t.Fatalf("%d bytes are held", r.heldSize)
			}
		}
	}
	return e.revision - last
}

func TestASegmentDoesNotWaitForASlowLeader(t *testing.T) {
	l, answer := newLeases(), make(chan struct{})
	for id := range int64(2 * lookUpsAtOnce) {
		l.lookUp(id, func(id int64) int64 { <-answer; return 100 + id })
	}
	if ttls := l.take(time.Millisecond); len(ttls) != 2*lookUpsAtOnce || ttls[7] != leaseUnknown {
		t.Errorf("the first segment has %v", ttls)
	}
	close(answer)
	if ttls := l.take(time.Hour); len(ttls) != 2*lookUpsAtOnce || ttls[7] != 107 {
		t.Errorf("the next segment has %v", ttls)
	}
}
