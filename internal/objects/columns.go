package objects

import (
	"cmp"
	"fmt"
	"strings"

	"k8s.io/client-go/util/jsonpath"
)

// Column is one in a table of objects, between the name and the age.
type Column struct {
	Title string
	Value func(content map[string]any) string
}

// at is a column that shows the values at a JSONPath. A custom resource's JSONPath may be invalid, and then shows nothing.
func at(title, path string) Column {
	return Column{strings.ToUpper(title), func(content map[string]any) string {
		query := jsonpath.New(title).AllowMissingKeys(true)
		if query.Parse("{"+path+"}") != nil {
			return ""
		}
		found, _ := query.FindResults(content)
		var values []string
		for _, results := range found {
			for _, result := range results {
				if result.IsValid() && result.CanInterface() && result.Interface() != nil {
					values = append(values, fmt.Sprint(result.Interface()))
				}
			}
		}
		return strings.Join(values, ",")
	}}
}

func fraction(title, part, whole string) Column {
	return Column{title, func(content map[string]any) string {
		return cmp.Or(at("", part).Value(content), "0") + "/" + cmp.Or(at("", whole).Value(content), "0")
	}}
}

var (
	phaseColumn = at("status", ".status.phase")
	readyColumn = fraction("READY", ".status.readyReplicas", ".spec.replicas")
	dataColumn  = Column{"DATA", func(content map[string]any) string {
		return fmt.Sprint(len(Map(content, "data")) + len(Map(content, "binaryData")))
	}}
	claimColumn = Column{"CLAIM", func(content map[string]any) string {
		return ID{Namespace: Text(content, "spec", "claimRef", "namespace"), Name: Text(content, "spec", "claimRef", "name")}.Path()
	}}
	roleColumn = Column{"ROLE", func(content map[string]any) string {
		return Text(content, "roleRef", "kind") + "/" + Text(content, "roleRef", "name")
	}}
)

var builtInColumns = map[string][]Column{
	"pods":                {phaseColumn, at("node", ".spec.nodeName")},
	"deployments":         {readyColumn},
	"replicasets":         {readyColumn},
	"statefulsets":        {readyColumn},
	"daemonsets":          {fraction("READY", ".status.numberReady", ".status.desiredNumberScheduled")},
	"jobs":                {fraction("COMPLETIONS", ".status.succeeded", ".spec.completions")},
	"cronjobs":            {at("schedule", ".spec.schedule"), at("suspend", ".spec.suspend")},
	"services":            {at("type", ".spec.type"), at("cluster-ip", ".spec.clusterIP"), at("ports", ".spec.ports[*].port")},
	"ingresses":           {at("hosts", ".spec.rules[*].host")},
	"routes":              {at("host", ".spec.host")},
	"configmaps":          {dataColumn},
	"secrets":             {at("type", ".type"), dataColumn},
	"rolebindings":        {roleColumn},
	"clusterrolebindings": {roleColumn},
	"leases":              {at("holder", ".spec.holderIdentity")},
	"events":              {at("type", ".type"), at("reason", ".reason"), at("message", ".message")},
	Namespaces:            {phaseColumn},
	Nodes:                 {at("ready", `.status.conditions[?(@.type=="Ready")].status`), at("version", ".status.nodeInfo.kubeletVersion")},
	Claims:                {phaseColumn, at("volume", ".spec.volumeName"), at("capacity", ".status.capacity.storage"), at("storageclass", ".spec.storageClassName")},
	Volumes:               {at("capacity", ".spec.capacity.storage"), at("reclaim policy", ".spec.persistentVolumeReclaimPolicy"), phaseColumn, claimColumn},
}
