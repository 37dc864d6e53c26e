package trial

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/etcd-restore/etcd-restore/internal/etcdpanic"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/scratch"
	"github.com/etcd-restore/etcd-restore/internal/wait"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Options say what to serve, and with which program.
type Options struct {
	File    *snapshot.File
	Summary objects.Summary
	Objects *objects.Snapshot
	Program Program
}

// Cluster is an etcd and an API server that listen only on loopback. There are no controllers, so nothing acts on the objects.
type Cluster struct {
	// Server is the API's URL.
	Server string
	Changes

	credentials credentials
	client      *kube.Client
	api         *process
	data        *isolation
}

const (
	// roomToGrow is for what the API server and the operator write.
	roomToGrow   = 1 << 30
	startTimeout = 5 * time.Minute
)

// Run calls use once the API is ready, and removes everything afterwards.
func Run(ctx context.Context, o Options, report progress.Reporter, use func(*Cluster) error) error {
	dir, err := scratch.New()
	if err != nil {
		return err
	}
	defer dir.Remove()
	c := &Cluster{data: newIsolation()}
	if err := progress.Do(report, "Making a scratch copy", 0, func(io.Writer) error { return c.prepare(ctx, o, dir) }); err != nil {
		return err
	}
	// If etcd gives up, Catch returns at once, and the API server must still be stopped.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return etcdpanic.Catch(func(logger *zap.Logger) error {
		etcd, err := startListening(ctx, dir, o.File.Info().Size+roomToGrow, logger)
		if err != nil {
			return fmt.Errorf("start etcd: %w", err)
		}
		defer etcd.Close()
		if err := c.startAPIServer(o, dir, "https://"+etcd.Clients[0].Addr().String()); err != nil {
			return fmt.Errorf("start %s: %w", o.Program.Path, err)
		}
		defer c.api.kill()
		if err := progress.Do(report, "Starting kube-apiserver "+o.Program.Version, 0, func(io.Writer) error { return c.awaitReady(ctx) }); err != nil {
			return err
		}
		return use(c)
	})
}

func (c *Cluster) prepare(ctx context.Context, o Options, dir *scratch.Dir) error {
	edits, _, err := o.Objects.Edit(ctx, rand.Text(), func(objects.ID) objects.Editor { return c.data.edit })
	if err != nil {
		return err
	}
	c.Changes = c.data.Changes
	if c.credentials, err = newCredentials(); err != nil {
		return err
	}
	c.credentials.files[egressFile] = []byte(noEgress)
	if c.credentials.files[encryptionFile], err = o.Objects.Keys().ReadingConfig(); err != nil {
		return err
	}
	for name, content := range c.credentials.files {
		if err := os.WriteFile(dir.Join(name), content, 0o600); err != nil {
			return err
		}
	}
	_, err = Restore(ctx, o.File, edits, dir.Join("data"))
	return err
}

// startListening starts an etcd that admits only clients with a certificate from the trial's CA.
func startListening(ctx context.Context, dir *scratch.Dir, quota int64, logger *zap.Logger) (*embed.Etcd, error) {
	config := EtcdConfig(dir.Join("data"), quota, logger)
	config.ListenClientUrls = []url.URL{{Scheme: "https", Host: loopback + ":0"}}
	config.AdvertiseClientUrls, config.EnableGRPCGateway = config.ListenClientUrls, false
	config.ClientTLSInfo = transport.TLSInfo{CertFile: dir.Join(serverFile), KeyFile: dir.Join(serverKeyFile), TrustedCAFile: dir.Join(caFile), ClientCertAuth: true}
	server, err := StartEtcd(ctx, config)
	if err == nil {
		server.Server.AuthStore().AuthDisable() // The data's users are the real cluster's.
	}
	return server, err
}

func (c *Cluster) startAPIServer(o Options, dir *scratch.Dir, etcdURL string) error {
	// The API server cannot choose a port itself.
	free, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return err
	}
	c.Server = "https://" + free.Addr().String()
	_, port, _ := net.SplitHostPort(free.Addr().String())
	if c.client, err = c.credentials.client(c.Server); errors.Join(err, free.Close()) != nil {
		return cmp.Or(err, errors.New("no port is free"))
	}
	c.api, err = startProcess(o.Program.Path, apiServerArgs(o, c.data, etcdURL, port), dir.Path)
	return err
}

func (c *Cluster) awaitReady(ctx context.Context) error {
	err := wait.Until(ctx, "kube-apiserver to be ready", startTimeout, func(ctx context.Context) error {
		select {
		case <-c.api.ended:
			return wait.GiveUp(c.api.lastWords())
		default:
			return c.client.Get(ctx, "/readyz", nil)
		}
	})
	if err != nil {
		return err
	}
	// Custom types appear a moment later. One that never does must not keep the others from being served.
	_ = wait.Until(ctx, "the custom types", 20*time.Second, func(ctx context.Context) error {
		served, err := c.resources(ctx)
		return cmp.Or(err, c.checkDefinitions(served))
	})
	return context.Cause(ctx)
}

// Wait returns nil when the context ends, or an error if the API server exits first.
func (c *Cluster) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return nil
	case <-c.api.ended:
		return c.api.lastWords()
	}
}
