package service

import (
	"context"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/runs"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

type slowProof struct {
	Service
	meanwhile func() error
}

func (s slowProof) ProveStopped(context.Context) error {
	time.Sleep(recent)
	return s.meanwhile()
}

func TestAPortThatOpensDuringASlowProofIsNoticed(t *testing.T) {
	t.Setenv("PATH", "") // With no shell, the local node needs no sudo.
	dialer, err := nodes.NewDialer(nodes.Options{})
	if err != nil {
		t.Fatal(err)
	}
	master := &cluster.Master{}
	if master.Kubelet.Node, err = dialer.Local(t.Context()); err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.77:0")
	if err != nil {
		t.Skip("this system has only one loopback address")
	}
	address := listener.Addr().String()
	_ = listener.Close()
	master.ClientURL = "https://" + address
	c := controlPlane{Options{Host: runs.Host{Master: master}, StopTimeout: 200 * time.Millisecond}, []Service{slowProof{meanwhile: func() (err error) {
		listener, err = net.Listen("tcp", address)
		return err
	}}}}
	if err := c.ProveStopped(t.Context()); err == nil || !strings.Contains(err.Error(), "still listens") {
		t.Fatalf("got %v", err)
	}
	_ = listener.Close()
}
