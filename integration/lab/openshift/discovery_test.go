package main

import (
	"errors"
	"testing"
)

func TestDecide(t *testing.T) {
	const url = "https://10.0.0.2:2380"
	clusterWith := func(more ...member) *memberList {
		return &memberList{Header: header{ClusterID: 7}, Members: append([]member{
			{Name: "a", PeerURLs: []string{"https://10.0.0.1:2380"}},
			{PeerURLs: []string{"https://10.0.0.21:2380"}},
		}, more...)}
	}
	without := clusterWith()
	unstarted := clusterWith(member{PeerURLs: []string{url}})
	started := clusterWith(member{Name: "b", PeerURLs: []string{url}})

	type outcome struct {
		does, prints string
		archives     bool
	}
	for name, test := range map[string]struct {
		situation
		want outcome
	}{
		"alone with data":        {situation{hasData: true}, outcome{does: "start"}},
		"alone without data":     {situation{}, outcome{does: "fail"}},
		"just added":             {situation{cluster: unstarted}, outcome{does: "start", prints: "a=https://10.0.0.1:2380,b=" + url}},
		"restored, but late":     {situation{cluster: unstarted, hasData: true}, outcome{does: "fail", archives: true}},
		"restarted":              {situation{cluster: started, hasData: true, localClusterID: 8}, outcome{does: "start"}},
		"lost its data":          {situation{cluster: started}, outcome{does: "fail"}},
		"not yet added":          {situation{cluster: without, localClusterID: 8}, outcome{does: "wait"}},
		"removed":                {situation{cluster: without, hasData: true, localClusterID: 7}, outcome{does: "wait"}},
		"data of unknown origin": {situation{cluster: without, hasData: true}, outcome{does: "wait"}},
		"another cluster's data": {situation{cluster: without, hasData: true, localClusterID: 8}, outcome{does: "start", archives: true}},
	} {
		t.Run(name, func(t *testing.T) {
			test.name, test.peerURL = "b", url
			d := decide(test.situation)
			got := outcome{"start", d.initialCluster, d.archiveData}
			if errors.Is(d.refusal, errNotMember) {
				got.does = "wait"
			} else if d.refusal != nil {
				got.does = "fail"
			}
			if got != test.want {
				t.Errorf("got %+v, want %+v", got, test.want)
			}
		})
	}
}
