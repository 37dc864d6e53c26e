package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/ui"
	"github.com/etcd-restore/etcd-restore/internal/wait"
)

// listFleet reads every profile's store at once. One that cannot be read is a line with a fault, and hides no other.
func listFleet(ctx context.Context, in *invocation) error {
	profiles := in.common.config.profileNames()
	switch {
	case in.typed(flagProfile, flagCluster, flagLabel):
		return in.misuse("--all-profiles lists every cluster, so it takes no --profile, --cluster or --label")
	case len(profiles) == 0:
		path, _ := defaultConfig()
		return in.misuse("there is no profile; write them under the key profiles in %s, or in the file that --config names", path)
	}
	lines, isChecked := make([][]backup.Health, len(profiles)), make([]bool, len(profiles))
	errs := wait.Each(profiles, func(i int, profile string) error {
		o := &listOptions{}
		one, err := in.withProfile(o.command(), profile)
		if err == nil {
			isChecked[i] = o.maxAge > 0
			lines[i], err = o.health(ctx, one)
		}
		return err
	})
	if err := context.Cause(ctx); err != nil {
		return err
	}
	var fleet []ui.FleetLine
	var unread, unhealthy []string
	for i, profile := range profiles {
		if errs[i] != nil {
			lines[i], unread = []backup.Health{{Faults: []string{errs[i].Error()}}}, append(unread, profile)
		}
		for _, health := range lines[i] {
			fleet = append(fleet, ui.FleetLine{Profile: profile, Health: health})
		}
		if isChecked[i] && slices.ContainsFunc(lines[i], func(h backup.Health) bool { return len(h.Faults) > 0 }) {
			unhealthy = append(unhealthy, profile)
		}
	}
	in.out.Result(map[string]any{"clusters": fleet}, ui.Fleet(fleet, time.Now()))
	seeOne := func(profile string) outcome.Hint {
		return outcome.Hint{Command: commandLine("list", nil, dashed(flagProfile), profile, in.settings.only(flagConfig).shellText())}
	}
	switch {
	case len(unhealthy) > 0:
		return outcome.New(outcome.Refused, "these profiles have a fault: %s", strings.Join(unhealthy, ", ")).Hint("see more of one with: %s", seeOne(unhealthy[0]))
	case len(unread) > 0:
		return outcome.New(outcome.Failed, "the stores of these profiles cannot be read: %s", strings.Join(unread, ", ")).Hint("see more of one with: %s", seeOne(unread[0]))
	}
	return nil
}

// withProfile fills in a command's options as if this line had named a profile.
func (in *invocation) withProfile(c command, profile string) (*invocation, error) {
	one := newInvocation(c, in.out)
	for _, s := range one.settings {
		if err := s.PreParse(); err != nil {
			return nil, err
		}
	}
	one.common.config, one.common.profile = in.common.config, profile
	for _, s := range one.settings.except(flagConfig, flagProfile) {
		for _, value := range in.settings.only(s.name())[0].typed {
			_ = s.Set(s.name(), value) // It has been taken once.
		}
		if err := s.PostParse(); err != nil {
			return nil, err
		}
	}
	return one, nil
}

func (o *listOptions) health(ctx context.Context, in *invocation) ([]backup.Health, error) {
	location := in.configuredStore()
	if location == "" {
		return nil, in.misuse("the profile names no store with the key to")
	}
	trust, err := o.trust.trust(in)
	if err != nil {
		return nil, err
	}
	path, err := backup.Locate(ctx, location, o.store)
	if err != nil {
		return nil, err
	}
	return backup.CheckHealth(ctx, path, backup.HealthOptions{Cluster: o.cluster, Trust: trust, MaxAge: o.maxAge})
}
