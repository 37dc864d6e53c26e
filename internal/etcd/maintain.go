package etcd

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/internal/verbose"
)

// NoSpaceAlarms returns the cluster's NOSPACE alarms.
func (s Status) NoSpaceAlarms() []Alarm {
	return slices.DeleteFunc(slices.Clone(s.Alarms), func(a Alarm) bool { return a.Kind != NoSpace })
}

// ClientURLs returns the URLs that each member advertises, by member ID.
func (e Endpoint) ClientURLs(ctx context.Context) (map[string][]string, error) {
	urls := map[string][]string{}
	return urls, e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		list, err := client.MemberList(ctx, clientv3.WithSerializable())
		if err != nil {
			return err
		}
		for _, m := range list.Members {
			urls[hex(m.ID)] = m.ClientURLs
		}
		return nil
	})
}

// IsRoot reports whether etcd would let these credentials do maintenance.
func (e Endpoint) IsRoot(ctx context.Context) (bool, error) {
	// A hash needs the same role as a defragmentation, and that of a future revision costs nothing.
	err := e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		_, err := Maintenance(client).HashKV(ctx, "", math.MaxInt64)
		return err
	})
	if err == nil || errors.Is(err, rpctypes.ErrFutureRev) {
		return true, nil
	}
	// Older releases send these refusals as plain text.
	for _, refusal := range []string{"permission denied", "user name is empty", "user not found", "user name not found"} {
		if strings.HasSuffix(err.Error(), "auth: "+refusal) || strings.HasSuffix(err.Error(), "etcdserver: "+refusal) {
			return false, nil
		}
	}
	return false, err
}

// Compact drops the revisions before the given one on every member, and returns once this member has deleted them.
// Only ctx limits how long that takes.
func (e Endpoint) Compact(ctx context.Context, revision int64) error {
	client, err := e.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	// For a revision that is compacted already, etcd still waits for its deletions, and commits. bbolt counts a page as
	// free only two commits after its deletion, so without the repeats an idle member would report the old size in use.
	// etcd 3.4 skips an empty commit, and reports it until its next writes.
	for range 3 {
		if _, err := client.Compact(ctx, revision, clientv3.WithCompactPhysical()); err != nil && !errors.Is(err, rpctypes.ErrCompacted) {
			return fmt.Errorf("etcd at %s: %w", e.URL, err)
		}
	}
	return nil
}

// Defragment rewrites a member's database without its free pages. The member serves nothing meanwhile, and goes on even if ctx ends.
func (e Endpoint) Defragment(ctx context.Context, id string) error {
	client, err := e.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	// Behind a load balancer, each connection may lead to another member.
	status, err := Maintenance(client).Status(ctx, "")
	if err == nil && hex(status.Header.GetMemberId()) != id {
		err = fmt.Errorf("the member %s answers there, and not %s", hex(status.Header.GetMemberId()), id)
	}
	if err == nil {
		// The library's own client would send the request again to a member that has crashed on it.
		_, err = etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Defragment(ctx, &etcdserverpb.DefragmentRequest{})
	}
	if err != nil {
		return fmt.Errorf("etcd at %s: %w", e.URL, clientv3.ContextError(ctx, err))
	}
	return nil
}

// QuotaFromMetrics is for a member before etcd 3.6, whose status lacks the quota. It returns 0 if the metrics cannot be read.
func (e Endpoint) QuotaFromMetrics(ctx context.Context) int64 {
	ctx, cancel := context.WithTimeout(ctx, e.timeout())
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.URL+"/metrics", nil)
	if err != nil {
		return 0
	}
	transport := &http.Transport{
		TLSClientConfig:   e.TLS,
		DisableKeepAlives: true,
		DialContext:       func(ctx context.Context, _, address string) (net.Conn, error) { return e.Dial(ctx, address) },
	}
	response, err := verbose.Transport{Kind: "etcd", Via: e.Via, Next: transport}.RoundTrip(request)
	if err != nil {
		return 0
	}
	defer func() { _ = response.Body.Close() }()
	return parseQuota(response.Body)
}

func parseQuota(metrics io.Reader) int64 {
	for lines := bufio.NewScanner(metrics); lines.Scan(); {
		if text, found := strings.CutPrefix(lines.Text(), "etcd_server_quota_backend_bytes "); found {
			if quota, err := strconv.ParseFloat(text, 64); err == nil && math.Abs(quota) < 1<<62 {
				return int64(quota)
			}
		}
	}
	return 0
}
