package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

// Program is a kube-apiserver on this machine.
type Program struct {
	Path    string `json:"path"`
	Version string `json:"version"`
}

// ErrNoProgram means that the operator named none, and that PATH has none.
var ErrNoProgram = errors.New("there is no kube-apiserver on PATH")

// FindProgram looks on PATH if path is empty.
func FindProgram(ctx context.Context, path string) (Program, error) {
	found, err := exec.LookPath(cmp.Or(path, "kube-apiserver"))
	if err != nil && path == "" {
		return Program{}, ErrNoProgram
	}
	if err == nil {
		found, err = filepath.Abs(found)
	}
	if err != nil {
		return Program{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := exec.CommandContext(ctx, found, "--version").Output()
	version, isKubernetes := strings.CutPrefix(strings.TrimSpace(string(out)), "Kubernetes ")
	if err != nil || !isKubernetes {
		return Program{}, fmt.Errorf("%s --version does not answer as a kube-apiserver for this machine does: %v", found, cmp.Or[any](err, fmt.Sprintf("%.80q", out)))
	}
	return Program{found, version}, nil
}

// Suits reports whether the program has the minor version of the data, or the data's version is unknown.
func (p Program) Suits(version string) bool {
	order, _ := kube.CompareMinor(p.Version, version)
	return order == 0
}

// DownloadHint says where to get the program for data of a version, which may be unknown.
func DownloadHint(version string) outcome.Hint {
	release := regexp.MustCompile(`\d+\.\d+\.\d+`).FindString(version)
	if release == "" {
		return outcome.Hintf("the backup does not show its Kubernetes version; get the cluster's version of kube-apiserver from https://kubernetes.io/releases/download/, and name it with --kube-apiserver")
	}
	download := outcome.Command("curl -fLO https://dl.k8s.io/release/v%s/bin/linux/%s/kube-apiserver && chmod +x kube-apiserver", release, runtime.GOARCH)
	return outcome.Hintf("get version %s, which is published for Linux only, and then add --kube-apiserver ./kube-apiserver: %s", release, download)
}

// noEgress sends every connection to a webhook, a kubelet, a pod or a Service to a socket that cannot exist.
const noEgress = `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: /dev/null/a-scratch-copy-reaches-nothing}}}}
- {name: controlplane, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: /dev/null/a-scratch-copy-reaches-nothing}}}}
`

// apiServerArgs takes nothing from the data but the values of a few flags, none of which names a file or a host.
func apiServerArgs(o Options, data *isolation, etcdURL, port string) []string {
	args := []string{
		"--bind-address=" + loopback, "--advertise-address=" + loopback, "--secure-port=" + port, "--endpoint-reconciler-type=none",
		"--tls-cert-file=" + serverFile, "--tls-private-key-file=" + serverKeyFile, "--client-ca-file=" + caFile,
		"--anonymous-auth=false", "--authorization-mode=RBAC", "--profiling=false",
		"--service-account-issuer=https://" + contextName + ".invalid", "--service-account-key-file=" + tokenKeyFile, "--service-account-signing-key-file=" + tokenKeyFile,
		"--etcd-servers=" + etcdURL, "--etcd-cafile=" + caFile, "--etcd-certfile=" + serverFile, "--etcd-keyfile=" + serverKeyFile,
		"--etcd-prefix=" + string(o.Summary.Keyspace.Prefix), "--service-cluster-ip-range=" + data.serviceRange(),
		"--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook", "--egress-selector-config-file=" + egressFile,
		// The cache would hold every object in memory a second time, and delay the start.
		"--watch-cache=false", "--allow-privileged=true",
	}
	if !o.Objects.Keys().Empty() {
		args = append(args, "--encryption-provider-config="+encryptionFile)
	}
	// Another version may not know these gates and APIs, and would not start.
	for _, name := range []string{"feature-gates", "runtime-config"} {
		if value := data.flags[name]; value != "" && o.Program.Suits(o.Summary.KubernetesVersion) {
			args = append(args, "--"+name+"="+value)
		}
	}
	return args
}

// process is a running API server.
type process struct {
	kill func()
	// ended is closed when it has exited.
	ended chan struct{}
	log   string
}

func startProcess(program string, args []string, dir string) (*process, error) {
	p := &process{ended: make(chan struct{}), log: filepath.Join(dir, "kube-apiserver.log")}
	log, err := os.OpenFile(p.log, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	cmd := exec.Command(program, args...)
	// The operator's variables could name a proxy, or hold credentials.
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = dir, []string{}, log, log, tiedToThisProcess()
	started := make(chan error)
	go func() {
		// Linux ties the child to the thread that starts it.
		runtime.LockOSThread()
		defer close(p.ended)
		err := cmd.Start()
		if started <- err; err == nil {
			_ = cmd.Wait() // Its log says more than its exit status.
		}
	}()
	p.kill = func() {
		_ = cmd.Process.Kill()
		<-p.ended
	}
	return p, <-started
}

// lastWords returns the reason why the server has exited.
func (p *process) lastWords() error {
	text, _ := os.ReadFile(p.log) // An empty reason is still a failure.
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	last := lines[len(lines)-1]
	for _, line := range lines {
		if fatalLine.MatchString(line) {
			last = line
		}
	}
	return fmt.Errorf("kube-apiserver has exited: %.400s", last)
}

var fatalLine = regexp.MustCompile(`^(F\d{4} |Error: |panic: )|"command failed"`)
