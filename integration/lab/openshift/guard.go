package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
)

const guardOverride = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"

// checkQuorumGuard refuses etcd a new revision while a restart could cost its quorum.
func (op operator) checkQuorumGuard(ctx context.Context) error {
	if op.Name != etcd.Name || len(op.Masters) == 1 {
		return nil
	}
	spec, _, _, err := op.client.GetStaticPodOperatorState()
	if err != nil || guardIsOff(spec.UnsupportedConfigOverrides.Raw) {
		return err
	}
	list, err := op.etcd.members(ctx, true)
	if err != nil {
		return err
	}
	if healthy, _ := op.votersByHealth(ctx, list); len(healthy) < 3 {
		return fmt.Errorf("the quorum guard needs 3 healthy members and has %d", len(healthy))
	}
	return nil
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
