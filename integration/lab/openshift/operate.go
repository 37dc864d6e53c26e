package main

import (
	"context"
	"fmt"
	"log"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/informers"
)

// cluster is what the four operators share.
type cluster struct {
	site
	api
	etcd            etcdClient
	kubeInformers   informers.SharedInformerFactory
	configInformers dynamicinformer.DynamicSharedInformerFactory
}

var (
	clusterVersions  = configv1.GroupVersion.WithResource("clusterversions")
	clusterOperators = configv1.GroupVersion.WithResource("clusteroperators")
)

// operate ends when its API server is lost, as a lost leader election would end it, and the lab
// starts it again. So no cache outlives a restore, and no watch sits out a long backoff.
func operate(ctx context.Context, s site) error {
	c := cluster{site: s}
	var err error
	if c.etcd, err = newEtcdClient(s.file("etcd-ca.crt"), s.file("etcd-client.crt"), s.file("etcd-client.key"), urls(s.Masters, master.clientURL)); err != nil {
		return err
	}
	if c.api, err = s.awaitAPI(ctx); err != nil {
		return err
	}
	log.Printf("using the API server at %s", c.config.Host)
	c.kubeInformers = informers.NewSharedInformerFactory(c.kube, 0)
	c.configInformers = dynamicinformer.NewDynamicSharedInformerFactory(c.dynamic, 0)
	for _, o := range operands {
		if err := c.startOperator(ctx, o); err != nil {
			return err
		}
	}
	c.kubeInformers.Start(ctx.Done())
	c.configInformers.Start(ctx.Done())
	for pause(ctx, 500*time.Millisecond) {
		if err := c.ready(ctx); err != nil {
			return fmt.Errorf("lost the API server: %w", err)
		}
	}
	return nil
}
