package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// host is one machine.
type host struct {
	*world
	name, address string
	disk          *disk
	clockError    time.Duration
	// powered ends at a power cut. The host then starts again at bootAt, unless that is zero.
	powered   context.Context
	powerOff  context.CancelFunc
	bootAt    time.Time
	processes int

	kubelet
	units []*unit
	// running has the control plane's tasks. member and api are nil until those have begun to serve.
	running map[staticpods.Component]*task
	member  *member
	api     *apiServer
	// brokenUntil says until when a component exits as soon as it starts.
	brokenUntil map[staticpods.Component]time.Time
	// refusesUntil is when the firewall rule for the API's shared address ends.
	refusesUntil time.Time
}

// task is one start of a container, or of a unit's program.
type task struct {
	id int
	// component is empty for a pod that is not of the control plane.
	component staticpods.Component
	// settings is the manifest, or the unit's text.
	settings []byte
	began    time.Time
	hasEnded bool
}

func (h *host) isUp() bool { return h.powered.Err() == nil }

func (h *host) boot() {
	h.log("%s boots", h.name)
	h.powered, h.powerOff = context.WithCancel(context.Background())
	h.bootAt, h.refusesUntil, h.kubelet = time.Time{}, time.Time{}, kubelet{}
	h.bootUnits()
}

// cutPower starts the host again after a while, or with 0 leaves it off.
func (h *host) cutPower(downFor time.Duration) {
	if !h.isUp() {
		return
	}
	h.halt()
	h.disk.cutPower(h.random, pick(h.random, 0, 0, 0.5, 0.9))
	if downFor > 0 {
		h.bootAt = time.Now().Add(downFor)
	}
}

func (h *host) halt() {
	h.powerOff()
	for _, t := range h.running {
		h.end(t)
	}
	for _, s := range h.sessions {
		s.disconnect(h)
	}
}

func (h *host) tick() {
	if !h.isUp() {
		if h.bootAt.IsZero() || time.Now().Before(h.bootAt) {
			return
		}
		h.boot()
	}
	h.tickKubelet()
	for _, u := range h.units {
		h.tickUnit(u)
	}
	if t := h.running[staticpods.Etcd]; t != nil && h.member == nil {
		h.openData(t)
	}
	if h.running[staticpods.APIServer] != nil && h.api == nil {
		h.api = newAPIServer(h)
	}
}

func (h *host) start(component staticpods.Component, settings []byte) *task {
	h.processes++
	t := &task{id: h.processes, component: component, settings: settings, began: time.Now(), hasEnded: time.Now().Before(h.brokenUntil[component])}
	if component != "" && !t.hasEnded {
		h.running[component] = t
	}
	return t
}

func (h *host) end(t *task) {
	if t == nil || t.hasEnded {
		return
	}
	t.hasEnded = true
	delete(h.running, t.component)
	if t.component == staticpods.Etcd && h.member != nil {
		h.log("etcd on %s ends", h.name)
		h.member.close()
		h.member = nil
	}
	if t.component == staticpods.APIServer && h.api != nil {
		h.api.close()
		h.api = nil
	}
}

func (h *host) url(port int) string { return fmt.Sprintf("https://%s:%d", h.address, port) }

func (w *world) hostAt(nameOrAddress string) *host {
	if i := slices.IndexFunc(w.hosts, func(h *host) bool { return h.name == nameOrAddress || h.address == nameOrAddress }); i >= 0 {
		return w.hosts[i]
	}
	return nil
}
