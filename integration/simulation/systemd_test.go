package simulation

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

const unitDir = "/etc/systemd/system"

// unit is what systemd knows of a service. It reads the files only when it boots, or is told to reload.
type unit struct {
	name      string
	component staticpods.Component
	text      []byte
	dropIns   []string
	// isWanted is true from a start until a stop.
	isWanted bool
	task     *task
}

func (h *host) bootUnits() {
	h.units = nil
	for _, component := range staticpods.Components() {
		if name := string(component) + ".service"; h.disk.find(path.Join(unitDir, name)) != nil {
			h.units = append(h.units, &unit{name: name, component: component, isWanted: true})
		}
	}
	h.reloadUnits()
}

func (h *host) reloadUnits() {
	for _, u := range h.units {
		file := path.Join(unitDir, u.name)
		u.text, u.dropIns = h.disk.find(file).data, nil
		for _, name := range h.disk.find(file + ".d").names() {
			if dropIn := path.Join(file+".d", name); path.Ext(name) == ".conf" {
				u.text, u.dropIns = slices.Concat(u.text, h.disk.find(dropIn).data), append(u.dropIns, dropIn)
			}
		}
	}
}

var unlessExists = regexp.MustCompile(`ConditionPathExists=!(\S+)`)

func (u *unit) runs() bool { return u.task != nil && !u.task.hasEnded }

func (h *host) tickUnit(u *unit) {
	if !u.isWanted || u.runs() || u.task != nil && time.Since(u.task.began) < restartDelay {
		return
	}
	if condition := unlessExists.FindSubmatch(u.text); condition != nil && h.disk.find(string(condition[1])) != nil {
		u.isWanted = false
		return
	}
	u.task = h.start(u.component, u.text)
}

func (u *unit) state() string {
	active, sub, invocation, process := "inactive", "dead", "", 0
	if u.task != nil {
		invocation = strconv.Itoa(u.task.id)
	}
	if u.runs() {
		active, sub, process = "active", "running", u.task.id
	} else if u.isWanted {
		active, sub = "activating", "auto-restart"
	}
	return fmt.Sprintf("Id=%s\nLoadState=loaded\nUnitFileState=enabled\nActiveState=%s\nSubState=%s\nInvocationID=%s\nMainPID=%d\nDropInPaths=%s",
		u.name, active, sub, invocation, process, strings.Join(u.dropIns, " "))
}

func systemctl(in invocation) error {
	verb := in.words[0]
	if slices.Contains([]string{"start", "stop", "restart", "daemon-reload"}, verb) {
		if err := in.beforeChange(verb, in.words[len(in.words)-1]); err != nil {
			return err
		}
	}
	switch {
	case verb == "daemon-reload":
		in.reloadUnits()
	case in.has("kubelet"):
		return controlKubelet(in, verb)
	case in.has("etcd-restore-refuse.service") && verb == "stop":
		in.refusesUntil = time.Time{}
	}
	for _, u := range in.units {
		switch {
		case !in.has(u.name):
		case verb == "show":
			return in.print(u.state())
		case verb == "start":
			if u.isWanted = true; !u.runs() {
				u.task = nil
			}
			in.tickUnit(u)
		case verb == "stop":
			u.isWanted = false
			in.judgeStop(u.task)
			in.end(u.task)
		}
	}
	return nil
}

func controlKubelet(in invocation, verb string) error {
	switch verb {
	case "is-active":
		if in.isStopped || in.disk.find(in.kubeletConfig()) == nil {
			return failed
		}
	case "restart":
		in.isStopped, in.awakeAt = false, time.Now().Add(time.Second/2)
	case "stop":
		in.isStopped = true
	}
	return nil
}

// systemdRun starts the unit that holds the firewall rule.
func systemdRun(in invocation) error {
	if err := in.beforeChange("start", "the firewall rule"); err != nil {
		return err
	}
	seconds, err := strconv.Atoi(in.after("sleep"))
	in.refusesUntil = time.Now().Add(time.Duration(seconds) * time.Second)
	return err
}
