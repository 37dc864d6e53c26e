package service

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// refusalLimit is when systemd removes the firewall rule if the run has not, so that no killed run can cut a kubelet off.
const refusalLimit = 2 * time.Minute

// refuseAPI makes the master's connections to the API's shared address fail at once. The kubelet asks the API about mirror pods and
// volumes before it starts a static pod, and waits for seconds each time that a load balancer or a lost address gives no answer.
// A failure costs only that time.
func (s staticPods) refuseAPI(ctx context.Context) error {
	host, port, err := net.SplitHostPort(s.Host.Spec.Refuses)
	if err != nil {
		return nil // The run has no such rule for this master.
	}
	args := []string{strconv.Itoa(int(refusalLimit.Seconds())), host, port, cluster.HostPort(s.Host.APIURL)}
	_, err = s.Node.Run(ctx, nodes.Command{Script: scripts.Call("refuse_address"), Args: args})
	if err == nil || Interrupted(ctx, err) {
		return err
	}
	s.Warn("on %s the kubelet may be slow to start the pods, since no firewall rule could be added: %v", s.Host.Name, err)
	return nil
}

// Reconnect implements Service.
func (s staticPods) Reconnect(ctx context.Context) error {
	if s.Host.Spec.Refuses == "" {
		return nil
	}
	if _, err := s.Node.Run(ctx, nodes.Command{Script: scripts.Call("end_refusal")}); err != nil {
		return fmt.Errorf("remove the firewall rule for %s: %w", s.Host.Spec.Refuses, err)
	}
	return nil
}
