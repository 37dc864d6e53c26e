package sandbox

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The files of a node whose etcd is a unit.
const (
	EtcdUnit     = "/etc/systemd/system/etcd.service"
	EtcdEnvFile  = "/etc/etcd.env"
	etcdUnitText = "[Service]\nType=notify\nEnvironmentFile=" + EtcdEnvFile + "\nExecStart=" + binDir + "/etcd\nRestart=always\n"
)

// etcdUnit is what the stand-in for systemd knows of etcd.service. Like systemd, it reads drop-ins only when it is told to reload.
type etcdUnit struct {
	dropIns []string
	// condition is a file that keeps the unit from starting, and args replace its command's.
	condition   string
	args, unset []string
	// wanted is true from a start until a stop.
	wanted    bool
	restartAt time.Time
}

// MemberName is kubespray's name for the node's member if that is a unit, and otherwise the node's own.
func (n *Node) MemberName() string {
	if n.sandbox.options.EtcdUnit {
		return fmt.Sprint("etcd", slices.Index(n.sandbox.machines, n)+1)
	}
	return n.Name
}

// asUnit replaces the etcd manifest among a node's files with a unit that has the same settings.
func asUnit(files map[string][]byte) {
	const manifest = manifestDir + "/etcd.yaml"
	for _, flag := range parseManifest(files[manifest], "").Spec.Containers[0].Command[1:] {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		files[EtcdEnvFile] = fmt.Appendf(files[EtcdEnvFile], "ETCD_%s=%s\n", strings.ToUpper(strings.ReplaceAll(name, "-", "_")), value)
	}
	files[EtcdUnit] = []byte(etcdUnitText)
	delete(files, manifest)
}

// The methods below need the node's lock.

func (n *Node) reloadUnit() {
	u := &n.unit
	u.dropIns, u.condition, u.args, u.unset = nil, "", nil, nil
	files, _ := filepath.Glob(n.Path(EtcdUnit + ".d/*.conf"))
	for _, file := range files {
		u.dropIns = append(u.dropIns, strings.TrimPrefix(file, n.Dir))
		text, _ := os.ReadFile(file)
		for line := range strings.Lines(string(text)) {
			switch name, value, _ := strings.Cut(strings.TrimSpace(line), "="); name {
			case "ConditionPathExists":
				u.condition = strings.TrimPrefix(value, "!")
			case "UnsetEnvironment":
				u.unset = strings.Fields(value)
			case "ExecStart":
				u.args = strings.Fields(strings.ReplaceAll(value, `"`, ""))
			}
		}
	}
}

func (n *Node) unitProcess() *container {
	for _, c := range n.containers {
		if c.isUnit && c.running() {
			return c
		}
	}
	return nil
}

// startUnit is also what Restart=always does.
func (n *Node) startUnit() {
	u := &n.unit
	if n.unitProcess() != nil {
		return
	}
	if _, err := os.Stat(n.Path(u.condition)); u.condition != "" && err == nil {
		u.wanted = false
		return
	}
	command := []string{Etcd}
	text, _ := os.ReadFile(n.Path(EtcdEnvFile))
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		if flag, isFlag := strings.CutPrefix(name, "ETCD_"); isFlag && !slices.Contains(u.unset, name) {
			command = append(command, "--"+strings.ToLower(strings.ReplaceAll(flag, "_", "-"))+"="+value)
		}
	}
	// A process of the host is a container that sees the whole of it.
	spec := corev1.Container{Name: Etcd, Command: append(command, u.args[min(1, len(u.args)):]...), VolumeMounts: []corev1.VolumeMount{{Name: "root", MountPath: "/"}}}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: path.Base(EtcdUnit)}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "root", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}}
	n.startContainer(pod, spec)
	n.containers[len(n.containers)-1].isUnit = true
	u.wanted, u.restartAt = true, time.Now().Add(maxBackoff/4)
}

func (n *Node) bootUnit() {
	if _, err := os.Stat(n.Path(EtcdUnit)); err != nil {
		return
	}
	n.reloadUnit()
	n.startUnit()
	go func(processes *processGroup) {
		for isOn := true; isOn; time.Sleep(syncPeriod) {
			n.mu.Lock()
			if isOn = n.processes == processes; isOn && n.unit.wanted && time.Now().After(n.unit.restartAt) {
				n.startUnit()
			}
			n.mu.Unlock()
		}
	}(n.processes)
}

// systemctlUnit runs a verb on etcd.service.
func (n *Node) systemctlUnit(verb string) Result {
	switch verb {
	case "start":
		n.startUnit()
	case "stop":
		if n.unit.wanted = false; n.unitProcess() != nil {
			n.unitProcess().stop()
		}
	case "show":
		active, sub, pid, invocation := "inactive", "dead", 0, ""
		for _, c := range n.containers {
			if c.isUnit {
				invocation = c.id
			}
		}
		if n.unitProcess() != nil {
			active, sub, pid = "active", "running", 1
		} else if n.unit.wanted {
			active, sub = "activating", "auto-restart"
		}
		const format = "Id=etcd.service\nLoadState=loaded\nActiveState=%s\nSubState=%s\nMainPID=%d\nInvocationID=%s\nDropInPaths=%s\n"
		return Result{Stdout: fmt.Sprintf(format, active, sub, pid, invocation, strings.Join(n.unit.dropIns, " "))}
	}
	return Result{}
}

// unitLog stands in for journalctl.
func (n *Node) unitLog() (log string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, c := range n.containers {
		if c.isUnit {
			log = lastLine(c.log.path) + "\n"
		}
	}
	return log
}

// Systemctl starts or stops etcd.service, as an administrator would.
func (n *Node) Systemctl(verb string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.systemctlUnit(verb)
}
