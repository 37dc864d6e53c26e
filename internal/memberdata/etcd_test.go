package memberdata

import (
	"bufio"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"golang.org/x/crypto/bcrypt"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

const serveVariable = "MEMBERDATA_TEST_SERVE"

// TestMain doubles as an etcd server, so that the tests have a process to kill.
func TestMain(m *testing.M) {
	wal.SegmentSizeBytes = 256 << 10 // a short log then spans several files
	if dir := os.Getenv(serveVariable); dir != "" {
		serve(dir)
		return
	}
	m.Run()
}

func serve(dir string) {
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	c := embed.NewConfig()
	c.Dir = dir
	c.ListenPeerUrls, c.AdvertisePeerUrls, c.ListenClientUrls, c.AdvertiseClientUrls = anyPort, anyPort, anyPort, anyPort
	c.InitialCluster = c.InitialClusterFromName(c.Name)
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	c.TickMs, c.ElectionMs, c.BcryptCost = 10, 100, uint(bcrypt.MinCost)
	c.UnsafeNoFsync = true
	e, err := embed.StartEtcd(c)
	if err != nil {
		panic(err)
	}
	<-e.Server.ReadyNotify()
	fmt.Println(e.Clients[0].Addr())
	_, _ = io.Copy(io.Discard, os.Stdin) // ends with the test that started it
}

type server struct {
	address, dir string
	kill         func()
}

func startEtcd(t *testing.T) server {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.Command(must(os.Executable()))
	cmd.Env = append(os.Environ(), serveVariable+"="+dir)
	cmd.Stderr = os.Stderr
	must(cmd.StdinPipe())
	out := bufio.NewScanner(must(cmd.StdoutPipe()))
	check(t, cmd.Start())
	kill := func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	t.Cleanup(kill)
	if !out.Scan() {
		t.Fatal("etcd did not start")
	}
	return server{address: out.Text(), dir: filepath.Join(dir, "member"), kill: kill}
}

func (s server) client(t *testing.T, user string) *clientv3.Client {
	c := must(clientv3.New(clientv3.Config{Endpoints: []string{s.address}, Username: user, Password: user, Logger: zap.NewNop()}))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

// replayed returns what a replay of dir holds.
func replayed(t *testing.T, dir string) (map[string]string, snapshot.Info) {
	t.Helper()
	dst := filepath.Join(t.TempDir(), "snapshot.db")
	_, err := Replay(t.Context(), dir, dst)
	check(t, err)
	f, err := snapshot.Open(t.Context(), dst, snapshot.Options{})
	check(t, err)
	defer func() { check(t, f.Close()) }()
	keys := map[string]string{}
	check(t, f.Each(t.Context(), func(key, value []byte) error {
		keys[string(key)] = string(value)
		return nil
	}))
	return keys, f.Info()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
