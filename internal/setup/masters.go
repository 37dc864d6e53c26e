package setup

import (
	"context"
	"net/netip"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/checks"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/job"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/platform"
	"github.com/etcd-restore/etcd-restore/internal/runs"
)

// Options are the operator's choices for the files of masters that exist.
type Options struct {
	RenewCertificates bool
	// Address is the new one of a master that has lost its own, or "".
	Address string
}

// ForMasters plans the files of the surveyed masters that have lost their address, or that are to get new certificates.
// The spec has no Setup if there is nothing to write.
func ForMasters(ctx context.Context, j *job.Job, o Options) (runs.Spec, error) {
	if len(j.Facts.Masters) == 0 {
		return runs.Spec{}, nil
	}
	if !j.Facts.Advice().CanRebuild {
		if o.RenewCertificates {
			j.Findings.Fault(checks.Certificates, "", outcome.Hintf("remove --renew-certificates"), "only a kubeadm master's certificates can be renewed by a run")
		}
		return runs.Spec{}, nil
	}
	hosts, blueprint := Live(j.Facts, nil)
	moved := 0
	for _, h := range hosts {
		h.Place.Written = o.RenewCertificates
		if lost := j.Facts.Master(h.Place.Old.Name).UnboundAddress(); lost != "" {
			moved++
			follow(ctx, j, h, lost, o.Address)
		}
	}
	if o.Address != "" && moved != 1 {
		j.Findings.Fault(checks.AddressChanged, "", outcome.Hintf("remove --address; each master that needs one then takes the address that it is named by with --node"),
			"--address is for one master that has lost its address, and %d have", moved)
	}
	if !slices.ContainsFunc(hosts, func(h *platform.Host) bool { return h.Place.Written }) {
		return runs.Spec{}, nil
	}
	return Plan(ctx, j, Request{Setup: runs.Setup{Places: PlacesOf(hosts, j.Facts), RenewCertificates: o.RenewCertificates}, Hosts: hosts, Blueprint: blueprint})
}

// follow moves a master from the address that it has lost to one that it has.
func follow(ctx context.Context, j *job.Job, h *platform.Host, lost, given string) {
	old := h.Place.Old
	// The machine may hold the API's virtual IP just now, and etcd could not count on that.
	if shared := cluster.Host(j.Facts.Master(old.Name).APIAddress); given == "" {
		h.Machine.Addresses = slices.DeleteFunc(slices.Clone(h.Machine.Addresses), func(own netip.Addr) bool { return own.String() == shared })
	}
	address, err := ChooseAddress(ctx, h, lost, given)
	switch {
	case j.Facts.External() || lost != old.Address():
		j.Findings.Fault(checks.AddressChanged, old.Name, outcome.Hintf("give the machine its old address back"), "etcd listens on %s, which the machine no longer has", lost)
	case err != nil:
		j.Findings.Fault(checks.AddressChanged, old.Name, outcome.Hintf("choose one with --address"), "the machine no longer has %s, and %v", lost, err)
	default:
		moved := old.At(old.Node, address)
		if moved.Name = old.Name; !h.Machine.Lacks(old.APIAddress) {
			moved.APIAddress = old.APIAddress
		}
		h.Place.New, h.Place.Written = moved.Simplified(), true
	}
}
