// Command outage-probe runs a command and reports for how long the Kubernetes
// API refused writes meanwhile.
//
//	lab run outage-probe [-down] [-server URL] [-deploy FILE [-service URL]] COMMAND...
//
// It tries a write through $KUBECONFIG's address every 50 ms, each on a new
// connection. The outage lasts from the first failed write to the first success
// after the last one. Until it begins a write may take 5 s, and from then on 1 s.
// The result is JSON on stdout; the command's output goes to stderr.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"time"
)

const (
	interval = 50 * time.Millisecond
	// A slow write is no outage, and the command shares its disk and cores with the cluster.
	slowTimeout = 5 * time.Second
	// In the outage, a write that hangs must not hide that the API is back.
	timeout = time.Second
	// How long the API, or the Deployment, may stay down after the command has ended.
	grace = 2 * time.Minute
)

var (
	down    = flag.Bool("down", false, "the API is down already, and the command starts it")
	server  = flag.String("server", "", "write to this `URL`, not to $KUBECONFIG's")
	deploy  = flag.String("deploy", "", "once the API is back, make the Deployment in this `FILE` and wait for its pod")
	service = flag.String("service", "", "also wait until that pod answers at this `URL`")
)

// result has times in seconds.
type result struct {
	// Before runs from the command's start to the outage's, and Pod from there to the Deployment's running pod.
	Before, Outage, Pod, Total float64
	// Slowest is the longest that a write took before the outage.
	Slowest float64
	// Busy is the machine's processor time while the command ran, divided among its cores. Own is the command's part of that.
	Busy, Own float64
}

func main() {
	if flag.Parse(); flag.NArg() == 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(flag.Arg(0), flag.Args()[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "outage-probe:", err)
		os.Exit(1)
	}
}

func run(program string, args []string) error {
	api, err := connect(os.Getenv("KUBECONFIG"), *server, *deploy)
	if err != nil {
		return err
	}
	if err := api.write(timeout); (err != nil) != *down {
		return errors.Join(errors.New("the API is not in the state that -down says"), err)
	}

	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	busyBefore, err := machineBusy()
	if err != nil {
		return err
	}
	var total time.Duration
	var busyAfter float64
	began, ended := time.Now(), make(chan struct{})
	go func() {
		defer close(ended)
		if err = cmd.Run(); err == nil {
			total = time.Since(began)
			busyAfter, err = machineBusy()
		}
	}()
	seen, probeErr := watch(api, ended)
	if err := errors.Join(err, probeErr); err != nil {
		return err
	}
	if seen.down.IsZero() {
		return errors.New("no write failed")
	}
	cores, own := float64(runtime.NumCPU()), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	return json.NewEncoder(os.Stdout).Encode(result{
		Before: seen.down.Sub(began).Seconds(), Outage: seen.up.Sub(seen.down).Seconds(),
		Pod: max(0, seen.running.Sub(seen.down).Seconds()), Total: total.Seconds(), Slowest: seen.slowest.Seconds(),
		Busy: (busyAfter - busyBefore) / cores, Own: own.Seconds() / cores,
	})
}

type moments struct {
	down, up, running time.Time
	slowest           time.Duration
}

// watch writes until all is well after ended has closed.
func watch(api *api, ended <-chan struct{}) (moments, error) {
	var seen moments
	var deadline time.Time
	limit := slowTimeout
	if *down {
		limit = timeout
	}
	for ; ; time.Sleep(interval) {
		select {
		case <-ended:
			ended, deadline = nil, time.Now().Add(grace)
		default:
		}
		tried, err := time.Now(), api.write(limit)
		switch {
		case err != nil && seen.down.IsZero():
			seen.down, limit = tried, timeout
			fmt.Fprintln(os.Stderr, "outage-probe: the first write to fail:", err)
		case seen.down.IsZero():
			seen.slowest = max(seen.slowest, time.Since(tried))
		case err != nil:
			seen.up = time.Time{}
		case seen.up.IsZero():
			// A pod that ran before a later failure may have belonged to the old data.
			seen.up, seen.running = time.Now(), time.Time{}
		case seen.running.IsZero() && api.deployment != nil:
			if err = api.deploys(); err == nil {
				seen.running = time.Now()
			}
		}
		waiting := !seen.up.IsZero() && seen.running.IsZero() && api.deployment != nil
		switch {
		case ended != nil:
		case err == nil && !waiting:
			return seen, nil
		case err != nil && tried.After(deadline):
			return seen, fmt.Errorf("the cluster did not come back: %w", err)
		}
	}
}
