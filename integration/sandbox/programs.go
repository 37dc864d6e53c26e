package sandbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"

	"github.com/etcd-restore/etcd-restore/integration/sandbox/internal/apiserver"
)

const defaultPrefix = "/registry"

// runEtcd runs the real server, with the paths in its flags mapped into the node's folder.
func (c *container) runEtcd(ctx context.Context) error {
	var args []string
	for _, arg := range c.args[1:] {
		if name, value, _ := strings.Cut(arg, "="); strings.HasPrefix(value, "/") {
			arg = name + "=" + c.resolve(value)
		}
		args = append(args, arg)
	}
	cmd := exec.CommandContext(ctx, filepath.Join(c.node.sandbox.tools, "etcd"), args...)
	// Several members share each core, and would spend much of it on the runtime's own work.
	cmd.Dir, cmd.Env = c.resolve("/"), []string{"GOMAXPROCS=1", "GOGC=400"}
	cmd.Stdout, cmd.Stderr = c.log, c.log
	if err := os.MkdirAll(cmd.Dir, 0o755); err != nil {
		return err
	}
	if err := c.processes.start(cmd); err != nil {
		return err
	}
	go func() {
		select {
		case <-c.sigterm:
			_ = cmd.Process.Signal(syscall.SIGTERM)
		case <-ctx.Done():
		}
	}()
	_ = cmd.Wait() // its own last words say more than its exit status
	return nil
}

// runStandIn runs a program inside this process. One that the sandbox does not
// know idles, so that tests can add static pods of their own.
func (c *container) runStandIn(ctx context.Context, program string) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-c.sigterm:
			cancel()
		case <-ctx.Done():
		}
	}()
	c.log.println("starting " + c.spec.Name)
	switch program {
	case APIServer:
		return c.runAPIServer(ctx)
	case ControllerManager, Scheduler:
		return c.runLeaderElection(ctx, program)
	case Keepalived:
		return c.runKeepalived(ctx)
	}
	<-ctx.Done()
	return nil
}

func (c *container) runAPIServer(ctx context.Context) error {
	var keys apiserver.Keys
	if c.flag("encryption-provider-config") != "" {
		config, err := os.ReadFile(c.file("encryption-provider-config"))
		if err != nil {
			return err
		}
		if keys, err = apiserver.ParseKeys(config); err != nil {
			return err
		}
	}
	serving, err := tlsFiles{c.file("client-ca-file"), c.file("tls-cert-file"), c.file("tls-private-key-file")}.load()
	if err != nil {
		return err
	}
	etcd, err := dialEtcd(c.flag("etcd-servers"), tlsFiles{c.file("etcd-cafile"), c.file("etcd-certfile"), c.file("etcd-keyfile")})
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()
	l, err := listen(net.JoinHostPort(c.flag("advertise-address"), c.flag("secure-port")))
	if err != nil {
		return err
	}
	server := &http.Server{Handler: &apiserver.Server{Etcd: etcd, Keys: keys, Prefix: cmp.Or(c.flag("etcd-prefix"), defaultPrefix)}, ErrorLog: log.New(c.log, "", 0)}
	go func() { _ = server.Serve(tls.NewListener(l, serving)) }() // ends with the listener
	<-ctx.Done()
	_ = l.Close() // Serve may not have taken it over yet
	_ = server.Close()
	return nil
}

// dialEtcd does not wait for a connection, and reconnects far sooner than gRPC's default.
func dialEtcd(urls string, files tlsFiles) (*clientv3.Client, error) {
	secure, err := files.load()
	if err != nil {
		return nil, err
	}
	return clientv3.New(clientv3.Config{
		Endpoints: strings.Split(urls, ","),
		TLS:       secure,
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           grpcbackoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.5, MaxDelay: 200 * time.Millisecond},
			MinConnectTimeout: 5 * time.Second,
		})},
	})
}

// runKeepalived holds the API's address whenever no other node does, and
// forwards each connection to the first API server that accepts it.
func (c *container) runKeepalived(ctx context.Context) error {
	virtual, servers, err := readKeepalivedConfig(c.file("use-file"))
	if err != nil {
		return err
	}
	l, err := net.Listen("tcp", virtual)
	for errors.Is(err, syscall.EADDRINUSE) {
		if !sleep(ctx, 100*time.Millisecond) {
			return nil
		}
		l, err = net.Listen("tcp", virtual)
	}
	if err != nil {
		return err
	}
	c.log.println("entering MASTER state")
	serve(ctx, l, func(client net.Conn) {
		for _, address := range servers {
			if server, err := net.Dial("tcp", address); err == nil {
				splice(client, server)
				return
			}
		}
	})
	return nil
}

func readKeepalivedConfig(file string) (virtual string, servers []string, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", nil, err
	}
	for line := range strings.Lines(string(text)) {
		switch words := strings.Fields(line); {
		case len(words) > 2 && words[0] == "virtual_server":
			virtual = net.JoinHostPort(words[1], words[2])
		case len(words) > 2 && words[0] == "real_server":
			servers = append(servers, net.JoinHostPort(words[1], words[2]))
		}
	}
	if virtual == "" {
		return "", nil, fmt.Errorf("%s has no virtual_server", file)
	}
	return virtual, servers, nil
}
