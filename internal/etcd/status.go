package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Status is what a running member reports about itself.
type Status struct {
	Name      string
	ID        string
	ClusterID string
	Version   string
	Revision  int64
	Size      int64
	Learner   bool
	Leader    bool
	Corrupt   bool
	// Alarms are the whole cluster's.
	Alarms []Alarm
	// Quorum is true if the member has just served a linearizable read, which proves it up to date.
	Quorum  bool
	Members []snapshot.Member
	// Prefix is the endpoint's if that has one, and otherwise where a Kubernetes cluster was found, if any was.
	Prefix kube.Prefix
	// ClusterUID is the kube-system namespace's UID, if there is one and it could be decrypted.
	ClusterUID string
	// namespace is that namespace as it is stored, or nil.
	namespace *mvccpb.KeyValue

	// InUse is Size without the free pages. Quota is 0 before etcd 3.6, and negative if there is none.
	InUse, Quota int64
}

// The kinds of alarm.
const (
	Corrupt = "CORRUPT"
	NoSpace = "NOSPACE"
)

// Alarm is raised for one member, and stops every member's writes. Member is "0" if etcd could not tell which is at fault.
type Alarm struct{ Member, Kind string }

var alarmText = regexp.MustCompile(`(?:memberID:\s*(\d+)\s+)?alarm:\s*([A-Z]+)`)

// parseAlarms reads the alarms from a status response. AlarmList would go through Raft, and need a quorum.
func parseAlarms(problems []string) []Alarm {
	var alarms []Alarm
	for _, match := range alarmText.FindAllStringSubmatch(strings.Join(problems, ";"), -1) {
		id, _ := strconv.ParseUint(match[1], 10, 64)
		alarms = append(alarms, Alarm{hex(id), match[2]})
	}
	return alarms
}

// DataID is equal for members that hold the same cluster's data. The cluster ID alone is not enough:
// kubeadm's first master creates a new cluster with the very same ID when its data is gone.
func (s Status) DataID() string { return s.ClusterID + " " + s.ClusterUID }

// Status connects and reads the status. Only Quorum needs the other members.
func (e Endpoint) Status(ctx context.Context) (Status, error) {
	client, err := e.Connect(ctx)
	if err != nil {
		return Status{}, err
	}
	defer func() { _ = client.Close() }()
	status, err := e.readStatus(ctx, client)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("the member does not report its status within %s", e.timeout())
	}
	if errors.Is(err, rpctypes.ErrUserEmpty) {
		err = fmt.Errorf("etcd's authentication is on, and needs --user: %w", err)
	}
	if err != nil {
		return Status{}, fmt.Errorf("etcd at %s: %w", e.URL, err)
	}
	status.Unlock(e.Keys)
	return status, nil
}

// HasKubernetes reports whether the member's data has the kube-system namespace, encrypted or not.
func (s Status) HasKubernetes() bool { return s.namespace != nil }

// Unlock reads ClusterUID with the given keys. It reports whether that was not known before, and is now.
func (s *Status) Unlock(keys kube.Keyring) bool {
	if s.ClusterUID != "" || s.namespace == nil {
		return false
	}
	s.ClusterUID = kube.NamespaceUID(keys.Plain(string(s.namespace.Key), s.namespace.Value))
	return s.ClusterUID != ""
}

func (e Endpoint) readStatus(ctx context.Context, client *clientv3.Client) (Status, error) {
	ctx, cancel := context.WithTimeout(ctx, e.timeout())
	defer cancel()
	answer, err := Maintenance(client).Status(ctx, "")
	if Denied(err) {
		answer, err = e.statusFromRead(ctx, client)
	}
	if err != nil {
		return Status{}, err
	}
	s := Status{
		ID:        hex(answer.Header.GetMemberId()),
		ClusterID: hex(answer.Header.GetClusterId()),
		Version:   answer.Version,
		Revision:  answer.Header.GetRevision(),
		Size:      answer.DbSize,
		InUse:     answer.DbSizeInUse,
		Quota:     answer.DbSizeQuota,
		Learner:   answer.IsLearner,
		Leader:    answer.Leader == answer.Header.GetMemberId(),
		Alarms:    parseAlarms(answer.Errors),
	}
	s.Corrupt = slices.ContainsFunc(s.Alarms, func(a Alarm) bool { return a.Kind == Corrupt })
	if s.Learner {
		return s, nil // A learner rejects most other requests.
	}
	var requests sync.WaitGroup
	var readErr error
	requests.Go(func() { s.Prefix, s.namespace = readSystemNamespace(ctx, client, e.Prefix) })
	if answer.Leader != 0 {
		requests.Go(func() {
			_, readErr = client.Get(ctx, e.probeKey(), clientv3.WithCountOnly())
			s.Quorum = readErr == nil || Denied(readErr)
		})
	}
	list, err := client.MemberList(ctx, clientv3.WithSerializable())
	if requests.Wait(); err != nil {
		return Status{}, err
	}
	// Earlier releases give the status to anyone, and the member would seem to have no quorum.
	if NeedsLogin(readErr) {
		return Status{}, readErr
	}
	for _, m := range list.Members {
		s.Members = append(s.Members, snapshot.Member{ID: hex(m.ID), Name: m.Name, PeerURLs: m.PeerURLs, Learner: m.IsLearner})
		if hex(m.ID) == s.ID {
			s.Name = m.Name
		}
	}
	return s, nil
}

// Denied reports whether etcd's own authentication has refused a request.
func Denied(err error) bool { return errors.Is(err, rpctypes.ErrPermissionDenied) }

// NeedsLogin reports whether etcd's own authentication is on, and has not accepted the user and the password, or got none.
func NeedsLogin(err error) bool {
	return errors.Is(err, rpctypes.ErrUserEmpty) || errors.Is(err, rpctypes.ErrAuthFailed)
}

// IsLearner reports whether a member has refused a request, such as a login, because it is a learner.
func IsLearner(err error) bool {
	return err != nil && strings.Contains(err.Error(), rpctypes.ErrorDesc(rpctypes.ErrGRPCNotSupportedForLearner))
}

// statusFromRead is for the releases of etcd that give the status only to the root role. A read's header has most of it.
func (e Endpoint) statusFromRead(ctx context.Context, client *clientv3.Client) (*clientv3.StatusResponse, error) {
	answer, err := client.Get(ctx, e.probeKey(), clientv3.WithSerializable(), clientv3.WithCountOnly())
	if err != nil {
		return nil, err
	}
	const unknownLeader = math.MaxUint64
	return &clientv3.StatusResponse{Header: answer.Header, Leader: unknownLeader}, nil
}

// probeKey is for the reads that need only an answer. The credentials of an API server may read its default.
func (e Endpoint) probeKey() string {
	return cmp.Or(e.Readable, cmp.Or(e.Prefix, kube.DefaultPrefix).Key(kube.SystemNamespace))
}

// Read visits those of the keys that the member holds. It needs no quorum.
func (e Endpoint) Read(ctx context.Context, keys []string, visit func(key string, value []byte)) error {
	return e.read(ctx, keys, visit, clientv3.WithSerializable())
}

// ReadPrefixes is Read for every key that starts with one of the prefixes.
func (e Endpoint) ReadPrefixes(ctx context.Context, prefixes []string, visit func(key string, value []byte)) error {
	return e.read(ctx, prefixes, visit, clientv3.WithSerializable(), clientv3.WithPrefix())
}

func (e Endpoint) read(ctx context.Context, keys []string, visit func(key string, value []byte), options ...clientv3.OpOption) error {
	var gets []clientv3.Op
	for _, key := range keys {
		gets = append(gets, clientv3.OpGet(key, options...))
	}
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		answer, err := client.Txn(ctx).Then(gets...).Commit()
		if err != nil {
			return err
		}
		for _, response := range answer.Responses {
			for _, pair := range response.GetResponseRange().GetKvs() {
				visit(string(pair.Key), e.Keys.Plain(string(pair.Key), pair.Value))
			}
		}
		return nil
	})
}

// Delete removes those of the keys that exist.
func (e Endpoint) Delete(ctx context.Context, keys []string) error {
	return e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		for _, key := range keys {
			if _, err := client.Delete(ctx, key); err != nil {
				return err
			}
		}
		return nil
	})
}

// Maintenance uses the client's own connection. The library's default opens a new one for each call.
func Maintenance(client *clientv3.Client) clientv3.Maintenance {
	return clientv3.NewMaintenanceFromMaintenanceClient(clientv3.RetryMaintenanceClient(client, client.ActiveConnection()), client)
}

func hex(id uint64) string { return strconv.FormatUint(id, 16) }
