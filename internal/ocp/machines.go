package ocp

import (
	"fmt"
	"net/url"
	"strings"
)

const machineConfig = "machineconfiguration.openshift.io/"

// Updating says what the machine-config operator is doing with a node, going by its annotations, or "" if nothing.
// That operator does not cordon a drained node a second time, so pods would land on one that is about to reboot.
func Updating(annotations map[string]string) string {
	get := func(name string) string { return annotations[machineConfig+name] }
	switch state := get("state"); {
	case strings.HasPrefix(get("desiredDrain"), "drain-") || get("desiredDrain") != get("lastAppliedDrain"):
		return "the machine-config operator is draining it"
	case get("currentConfig") != get("desiredConfig") || get("currentImage") != get("desiredImage"):
		return "the machine-config operator is updating it"
	case state != "" && state != "Done":
		return "the machine-config operator has it in the state " + state
	}
	return ""
}

// Draining reports whether the machine-config operator is trying to drain a node.
func Draining(annotations map[string]string) bool {
	wanted := annotations[machineConfig+"desiredDrain"]
	return strings.HasPrefix(wanted, "drain-") && wanted != annotations[machineConfig+"lastAppliedDrain"]
}

// NodeError is what a node's own machine-config daemon complains of, or "".
func NodeError(annotations map[string]string) string {
	if reason := annotations[machineConfig+"reason"]; reason != "" {
		return fmt.Sprintf("%s: %.400s", annotations[machineConfig+"state"], reason)
	}
	return ""
}

// MachinePath is the Machine behind a node in the API, or "" if it has none.
func MachinePath(annotations map[string]string) string {
	namespace, name, ok := strings.Cut(annotations["machine.openshift.io/machine"], "/")
	if !ok {
		return ""
	}
	return "/apis/machine.openshift.io/v1beta1/namespaces/" + url.PathEscape(namespace) + "/machines/" + url.PathEscape(name)
}
