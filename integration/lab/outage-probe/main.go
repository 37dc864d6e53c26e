// Command outage-probe runs a command and reports for how long the Kubernetes
// API refused writes meanwhile.
//
//	lab run outage-probe COMMAND...
//
// It tries a write through $KUBECONFIG's address every 50 ms, each on a new
// connection. The outage lasts from the first failed write to the first success
// after the last one. The result is JSON on stdout; the command's output goes
// to stderr.
package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	interval = 50 * time.Millisecond
	// How long the API may stay down after the command has ended.
	grace    = time.Minute
	leaseURL = "/apis/coordination.k8s.io/v1/namespaces/default/leases/outage-probe?fieldManager=probe&force=true"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: outage-probe COMMAND...")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2:]); err != nil {
		fmt.Fprintln(os.Stderr, "outage-probe:", err)
		os.Exit(1)
	}
}

func run(program string, args []string) error {
	api, err := connect(os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	if err := api.write(); err != nil {
		return fmt.Errorf("the API refuses writes already: %w", err)
	}

	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	var total time.Duration
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		began := time.Now()
		err = cmd.Run()
		total = time.Since(began)
	}()
	outage, probeErr := measure(api.write, ended)
	if err := errors.Join(err, probeErr); err != nil {
		return err
	}
	fmt.Printf(`{"outage_s": %.2f, "total_s": %.2f}`+"\n", outage.Seconds(), total.Seconds())
	return nil
}

// measure writes until one succeeds after ended has closed.
func measure(write func() error, ended <-chan struct{}) (time.Duration, error) {
	var down, up, deadline time.Time
	for ; ; time.Sleep(interval) {
		select {
		case <-ended:
			ended, deadline = nil, time.Now().Add(grace)
		default:
		}
		tried := time.Now()
		if err := write(); err != nil {
			if ended == nil && tried.After(deadline) {
				return 0, fmt.Errorf("the API did not come back: %w", err)
			}
			if down.IsZero() {
				down = tried
			}
			up = time.Time{}
			continue
		}
		if !down.IsZero() && up.IsZero() {
			up = time.Now()
		}
		if ended == nil {
			return up.Sub(down), nil
		}
	}
}

type api struct {
	host   string
	client *http.Client
}

func connect(kubeconfig string) (*api, error) {
	if kubeconfig == "" {
		return nil, errors.New("KUBECONFIG is not set")
	}
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	tls, err := rest.TLSConfigFor(config)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: tls, DisableKeepAlives: true}
	return &api{config.Host, &http.Client{Transport: transport, Timeout: time.Second}}, nil
}

// write changes the Lease each time, since the API server does not pass on a write that changes nothing.
func (a *api) write() error {
	lease := fmt.Sprintf(`{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
		"metadata": {"name": "outage-probe"}, "spec": {"holderIdentity": "%d"}}`, time.Now().UnixNano())
	request, err := http.NewRequest(http.MethodPatch, a.host+leaseURL, strings.NewReader(lease))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/apply-patch+yaml")
	response, err := a.client.Do(request)
	if err != nil {
		return err
	}
	_ = response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return errors.New(response.Status)
	}
	return nil
}
