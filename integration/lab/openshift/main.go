// Command lab-openshift holds the parts of OpenShift that the lab needs and cannot run for real.
//
// On the operator's machine:
//
//	images     print the names of all images
//	render     write certificates and the first revision to the nodes' disks
//	seed       fill the API of the new cluster
//	operate    run the four operators until their API server is lost
//
// In pods:
//
//	install                        write one revision to a node
//	discover-etcd-initial-cluster  decide how etcd starts; also runs through a link of this name
//	record-revision                keep revision.json current
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
)

type command func(ctx context.Context, args []string) error

var commands = map[string]command{
	"images":                        printImages,
	"render":                        onSite(render),
	"seed":                          onSite(seed),
	"operate":                       onSite(operate),
	"install":                       install,
	"discover-etcd-initial-cluster": discover,
	"record-revision":               recordRevision,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := dispatch(ctx, os.Args)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab-openshift:", err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context, args []string) error {
	if run, ok := commands[filepath.Base(args[0])]; ok {
		return run(ctx, args[1:])
	}
	if len(args) < 2 || commands[args[1]] == nil {
		return errors.New("no such command; this program is started by the lab script")
	}
	return commands[args[1]](ctx, args[2:])
}
