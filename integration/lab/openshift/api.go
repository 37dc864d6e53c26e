package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// api is a connection to one API server. It avoids the virtual address, as the service network does.
type api struct {
	config  *rest.Config
	kube    kubernetes.Interface
	dynamic dynamic.Interface
}

// connect picks a server that is ready. It starts with the last, which a rollout reaches last.
func connect(ctx context.Context, kubeconfig string, servers []string) (api, error) {
	var failures []error
	for _, server := range slices.Backward(servers) {
		config, err := clientcmd.BuildConfigFromFlags(server, kubeconfig)
		if err != nil {
			return api{}, err
		}
		config.QPS = -1
		config.WarningHandler = rest.NoWarnings{}
		a := api{config: config}
		if a.kube, err = kubernetes.NewForConfig(config); err != nil {
			return api{}, err
		}
		if a.dynamic, err = dynamic.NewForConfig(config); err != nil {
			return api{}, err
		}
		if err = a.ready(ctx); err == nil {
			return a, nil
		}
		failures = append(failures, err)
	}
	return api{}, fmt.Errorf("no API server is ready: %w", errors.Join(failures...))
}

func (s site) awaitAPI(ctx context.Context) (a api, err error) {
	err = retry(ctx, func(ctx context.Context) error {
		a, err = connect(ctx, s.adminKubeconfig(), urls(s.Masters, master.apiURL))
		return err
	})
	return a, err
}

func (a api) ready(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	return a.kube.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}
