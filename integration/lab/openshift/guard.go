package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"strconv"
)

const guardOverride = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"

// guardAllowsRevision is the quorum guard: etcd gets no new revision while a restart could cost its quorum.
func (op operator) guardAllowsRevision(ctx context.Context) (bool, error) {
	if op.Name != etcd.Name || len(op.Masters) == 1 {
		return true, nil
	}
	spec, _, _, err := op.client.GetStaticPodOperatorState()
	if err != nil {
		return false, err
	}
	if guardIsOff(spec.UnsupportedConfigOverrides.Raw) {
		return true, nil
	}
	list, err := op.etcd.members(ctx, true)
	if err != nil {
		return false, err
	}
	healthy, _ := op.votersByHealth(ctx, list)
	if len(healthy) < 3 {
		log.Printf("the quorum guard allows no revision: only %v are healthy", healthy)
	}
	return len(healthy) >= 3, nil
}

// guardIsOff takes a boolean, or a string that holds one.
func guardIsOff(overrides []byte) bool {
	var values map[string]any
	if json.Unmarshal(overrides, &values) != nil {
		return false
	}
	off, _ := strconv.ParseBool(fmt.Sprint(values[guardOverride]))
	return off
}
