package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

const discoveryAttempts = 135

var errNotMember = errors.New("this node is not a member of the cluster")

// situation is what a starting member can see.
type situation struct {
	name, peerURL  string
	hasData        bool
	localClusterID uint64      // zero if unknown
	cluster        *memberList // nil if no endpoint answers
}

// decision lets etcd start unless it has a refusal.
type decision struct {
	archiveData    bool
	initialCluster string
	refusal        error
}

// decide follows OpenShift's rules for starting etcd.
func decide(s situation) decision {
	if s.cluster == nil {
		if s.hasData {
			return decision{}
		}
		return decision{refusal: errors.New("there is no data and no cluster to join")}
	}
	self, found := s.cluster.find(s.peerURL)
	started := self.Name != ""
	switch {
	case found && !started && !s.hasData:
		return decision{initialCluster: initialCluster(s)}
	case found && !started:
		return decision{archiveData: true, refusal: errors.New("the member has data but has never started")}
	case found && s.hasData:
		return decision{}
	case found:
		return decision{refusal: errors.New("the member's data is gone; it must be removed from the cluster")}
	case s.hasData && s.localClusterID != 0 && s.localClusterID != s.cluster.Header.ClusterID:
		return decision{archiveData: true}
	}
	return decision{refusal: errNotMember}
}

func initialCluster(s situation) string {
	var peers []string
	for _, m := range s.cluster.Members {
		if m.Name != "" {
			peers = append(peers, m.Name+"="+m.PeerURLs[0])
		}
	}
	return strings.Join(append(peers, s.name+"="+s.peerURL), ",")
}

// discover prints the value for ETCD_INITIAL_CLUSTER, or fails if etcd must not start.
func discover(ctx context.Context, args []string) error {
	var self master
	flags := pflag.NewFlagSet("discover-etcd-initial-cluster", pflag.ContinueOnError)
	flags.StringVar(&self.Name, "target-name", "", "this member's name")
	flags.StringVar(&self.IP, "target-peer-url-host", "", "the host in this member's peer URL")
	if err := flags.Parse(args); err != nil {
		return err
	}
	client, err := etcdClientInPod()
	if err != nil {
		return err
	}
	dataDir := os.Getenv("ETCD_DATA_DIR")
	d := decide(observe(ctx, client, self, dataDir))
	for attempt := 1; errors.Is(d.refusal, errNotMember) && attempt < discoveryAttempts && pause(ctx, time.Second); attempt++ {
		log.Printf("attempt %d: %v", attempt, d.refusal)
		d = decide(observe(ctx, client, self, dataDir))
	}
	if d.archiveData {
		// The clock has 12 hours on OpenShift too.
		archive := filepath.Join(dataDir, "member-removed-archive-"+time.Now().Format("2006-01-02-030405"))
		log.Printf("moving the data to %s", archive)
		if err := os.Rename(filepath.Join(dataDir, "member"), archive); err != nil {
			return err
		}
	}
	fmt.Print(d.initialCluster)
	return d.refusal
}

func observe(ctx context.Context, client etcdClient, self master, dataDir string) situation {
	_, err := os.Stat(filepath.Join(dataDir, "member", "snap"))
	s := situation{name: self.Name, peerURL: self.peerURL(), hasData: err == nil, localClusterID: localClusterID(dataDir)}
	err = retryFor(ctx, 2*time.Second, func(ctx context.Context) error {
		list, err := client.members(ctx, false)
		if err == nil {
			s.cluster = &list
		}
		return err
	})
	if err != nil {
		log.Printf("no endpoint answers: %v", err)
	}
	return s
}
