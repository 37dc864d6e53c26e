package main

import (
	"context"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/doctor"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type doctorOptions struct{ etcd etcdOptions }

func doctorCommand() command {
	o := &doctorOptions{}
	return command{
		name: "doctor", summary: "find what is wrong, and the safest way to fix it",
		help: "Prints the masters and members, and then each finding with its evidence and the next command. Changes nothing, " +
			"works when etcd and the API are down, and exits 3 if it finds a fault. Each request must be answered within --ssh-timeout; " +
			"raise that on a slow network. With --endpoints alone, only what etcd itself reports is checked.",
		examples: []string{
			"doctor --node master-0",
			"doctor --endpoints https://10.0.0.1:2379,https://10.0.0.2:2379 --cacert ca.crt --cert client.crt --key client.key",
		},
		// A diagnosis then ends within 15 seconds, even with a master that does not answer.
		flags: append(o.etcd.masters.flagsWithTimeout(3*time.Second), o.etcd.endpointFlags()...),
		run:   o.run,
	}
}

func (o *doctorOptions) run(ctx context.Context, in *invocation) error {
	timeout := o.etcd.masters.ssh.Timeout
	o.etcd.masters.ssh.ShellTimeout = timeout
	access, endpoints, err := o.etcd.mastersOrEndpoints(ctx, in, "")
	if err != nil {
		return err
	}
	access.ProbeTimeout = timeout
	diagnosis, err := doctor.Diagnose(ctx, doctor.Options{Access: access, Endpoints: endpoints, Flags: in.etcdFlags()}, in.out)
	if err != nil {
		return err
	}
	in.out.Result(diagnosis, ui.Diagnosis(diagnosis))
	return diagnosis.Verdict()
}
