package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

const (
	apply         = "?fieldManager=probe&force=true"
	leaseURL      = "/apis/coordination.k8s.io/v1/namespaces/default/leases/outage-probe" + apply
	deploymentURL = "/apis/apps/v1/namespaces/default/deployments/outage-probe" + apply
	podsURL       = "/api/v1/namespaces/default/pods?labelSelector=app=outage-probe"
)

type api struct {
	host   string
	client *http.Client
	// deployment is named outage-probe, and gives its pods that as their label app.
	deployment []byte
}

func connect(kubeconfig, server, deployment string) (*api, error) {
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
	a := &api{host: cmp.Or(server, config.Host), client: &http.Client{Transport: transport}}
	if deployment != "" {
		a.deployment, err = os.ReadFile(deployment)
	}
	return a, err
}

// write changes the Lease each time, since the API server does not pass on a write that changes nothing.
func (a *api) write(limit time.Duration) error {
	_, err := a.call(limit, http.MethodPatch, leaseURL, fmt.Appendf(nil, `{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
		"metadata": {"name": "outage-probe"}, "spec": {"holderIdentity": "%d"}}`, time.Now().UnixNano()))
	return err
}

// deploys makes the Deployment if it has no pod, and returns nil once a kubelet reports one as running.
func (a *api) deploys() error {
	body, err := a.call(timeout, http.MethodGet, podsURL, nil)
	if err != nil {
		return err
	}
	var pods corev1.PodList
	if err := json.Unmarshal(body, &pods); err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase == corev1.PodRunning {
			return answers()
		}
	}
	if len(pods.Items) == 0 {
		_, err = a.call(timeout, http.MethodPatch, deploymentURL, a.deployment)
	}
	return cmp.Or(err, errors.New("the Deployment has no running pod"))
}

func answers() error {
	if *service == "" {
		return nil
	}
	response, err := (&http.Client{Timeout: timeout}).Get(*service)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

func (a *api) call(limit time.Duration, method, path string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, a.host+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/apply-patch+yaml")
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, errors.New(response.Status)
	}
	return io.ReadAll(response.Body)
}
