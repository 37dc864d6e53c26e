package changelog

import (
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"
)

// etcd serves a watch that has once fallen behind from its database, at most 1,000 revisions every 100 ms. Under a
// flood of writes it then stays behind for as long as the flood lasts. So a second watch starts at the present, and takes
// over once the first has closed the gap, which no longer grows.
const (
	catchUpBatch = 1000
	// heldBytes bounds what the second watch has received and cannot pass on yet.
	heldBytes = 32 << 20
)

// relay turns the responses on one stream into whole revisions, in order and once each.
type relay struct {
	request func(*pb.WatchRequest) error
	emit    func(observed)
	start   int64

	// id is the watch that is passed on. A second one has the next ID.
	id int64
	// current is the revision that is being put together, and emitted the one before.
	current observed
	emitted int64

	hasSecond bool
	held      []*pb.WatchResponse
	heldSize  int
}

// create starts a watch of every key. A revision of 0 means the present.
func (r *relay) create(id, revision int64) error {
	everything := []byte{0}
	return r.request(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{
		CreateRequest: &pb.WatchCreateRequest{Key: everything, RangeEnd: everything, StartRevision: revision, Fragment: true, WatchId: id},
	}})
}

func (r *relay) receive(response *pb.WatchResponse) error {
	// A watch that etcd refuses to create gets no ID.
	isRefusal := response.WatchId == clientv3.InvalidWatchID
	switch {
	case r.hasSecond && (response.WatchId == r.id+1 || isRefusal):
		r.hold(response)
	case response.WatchId != r.id && !isRefusal:
		return nil // This is the rest of a watch that has been overtaken.
	case response.CompactRevision > 0:
		return broken{fmt.Sprintf("etcd had compacted the revisions from %d to %d before they were recorded", max(r.start, r.emitted+1), response.CompactRevision)}
	case response.Canceled:
		return fmt.Errorf("the server ended the watch: %s", response.CancelReason)
	default:
		if err := r.pass(response); err != nil {
			return err
		}
		if !r.hasSecond && len(response.Events) > 0 && !response.Fragment && response.Header.GetRevision()-r.emitted >= catchUpBatch {
			r.hasSecond = true
			return r.create(r.id+1, 0)
		}
	}
	if len(r.held) > 0 && r.emitted+1 >= r.held[0].Events[0].Kv.GetModRevision() {
		return r.overtake()
	}
	return nil
}

// hold keeps the second watch's responses until there are too many. If that watch ends, the first goes on alone.
func (r *relay) hold(response *pb.WatchResponse) {
	switch {
	case response.Canceled || response.CompactRevision > 0:
		r.held, r.heldSize = nil, 0
	case len(response.Events) > 0 && r.heldSize < heldBytes:
		r.held, r.heldSize = append(r.held, response), r.heldSize+proto.Size(response)
	}
}

// overtake goes on with the second watch. If some of its responses were dropped, a third starts after those that are held.
func (r *relay) overtake() error {
	held, hasDropped := r.held, r.heldSize >= heldBytes
	r.held, r.heldSize, r.hasSecond = nil, 0, false
	err := r.cancel()
	for i := 0; i < len(held) && err == nil; i++ {
		err = r.pass(held[i])
		held[i] = nil
	}
	if err != nil || !hasDropped {
		return err
	}
	if err := r.cancel(); err != nil {
		return err
	}
	return r.create(r.id, r.emitted+1)
}

// cancel ends the watch that is passed on, with any revision that it has sent only a part of, and turns to the next.
func (r *relay) cancel() error {
	request := &pb.WatchCancelRequest{WatchId: r.id}
	r.id, r.current = r.id+1, observed{}
	return r.request(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CancelRequest{CancelRequest: request}})
}

func (r *relay) pass(response *pb.WatchResponse) error {
	for _, event := range response.Events {
		number := event.Kv.GetModRevision()
		if number <= r.emitted {
			continue
		}
		if number != r.current.Number {
			r.flush()
		}
		write, err := newWrite(event.Type == mvccpb.Event_DELETE, event.Kv)
		if err != nil {
			return err
		}
		r.current.Number, r.current.Writes = number, append(r.current.Writes, write)
		r.current.pairs = append(r.current.pairs, event.Kv)
		if lease := event.Kv.GetLease(); lease != 0 {
			r.current.leases = append(r.current.leases, lease)
		}
	}
	if !response.Fragment {
		r.flush()
	}
	return nil
}

func (r *relay) flush() {
	if len(r.current.Writes) > 0 {
		r.emit(r.current)
		r.emitted = r.current.Number
	}
	r.current = observed{}
}
