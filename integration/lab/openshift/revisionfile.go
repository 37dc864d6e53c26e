package main

import (
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"time"
)

const revisionFile = "revision.json"

// revisionRecord holds raft indexes, despite the file's name.
type revisionRecord struct {
	ClusterID    uint64            `json:"clusterId"`
	RaftIndex    map[string]uint64 `json:"raftIndex"`
	MaxRaftIndex uint64            `json:"maxRaftIndex"`
	Created      string            `json:"created"`
}

func recordRevision(ctx context.Context, _ []string) error {
	client, err := etcdClientInPod()
	if err != nil {
		return err
	}
	path := filepath.Join(os.Getenv("ETCD_DATA_DIR"), revisionFile)
	for {
		// Until the first answer it asks often, so that a new cluster has the file at once.
		interval := time.Second
		if record := askRaftIndexes(ctx, client); len(record.RaftIndex) > 0 {
			interval = 10 * time.Second
			if err := record.save(path); err != nil {
				log.Print(err)
			}
		}
		if !pause(ctx, interval) {
			return nil
		}
	}
}

func askRaftIndexes(ctx context.Context, client etcdClient) revisionRecord {
	record := revisionRecord{RaftIndex: map[string]uint64{}, Created: time.Now().String()}
	for _, endpoint := range client.endpoints {
		var status struct {
			Header    header `json:"header"`
			RaftIndex uint64 `json:"raftIndex,string"`
		}
		if client.post(ctx, endpoint+"/v3/maintenance/status", map[string]any{}, &status) == nil {
			record.ClusterID = status.Header.ClusterID
			record.RaftIndex[endpoint] = status.RaftIndex
			record.MaxRaftIndex = max(record.MaxRaftIndex, status.RaftIndex)
		}
	}
	return record
}

func (r revisionRecord) save(path string) error {
	if err := os.WriteFile(path+".tmp", must(json.Marshal(r)), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
