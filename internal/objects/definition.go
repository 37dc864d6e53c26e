package objects

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
)

// upgradeDefinition turns a CustomResourceDefinition into v1. API servers still store v1beta1, which is smaller, and no longer serve it.
func upgradeDefinition(content map[string]any) {
	content["apiVersion"] = "apiextensions.k8s.io/v1"
	spec := Map(content, "spec")
	if spec == nil {
		return
	}
	if len(Maps(spec, "versions")) == 0 {
		spec["versions"] = []any{map[string]any{"name": spec["version"], "served": true, "storage": true}}
	}
	delete(spec, "version")
	// What all versions have in common is stored once.
	for shared, own := range map[string]string{
		"validation": "schema", "subresources": "subresources", "additionalPrinterColumns": "additionalPrinterColumns", "selectableFields": "selectableFields",
	} {
		for _, version := range Maps(spec, "versions") {
			if spec[shared] != nil && version[own] == nil {
				version[own] = runtime.DeepCopyJSONValue(spec[shared])
			}
		}
		delete(spec, shared)
	}
	for _, version := range Maps(spec, "versions") {
		for _, column := range Maps(version, "additionalPrinterColumns") {
			move(column, "JSONPath", column, "jsonPath")
		}
	}
	if spec["preserveUnknownFields"] == false {
		delete(spec, "preserveUnknownFields")
	}
	if conversion := Map(spec, "conversion"); conversion["webhookClientConfig"] != nil {
		webhook := map[string]any{}
		move(conversion, "webhookClientConfig", webhook, "clientConfig")
		move(conversion, "conversionReviewVersions", webhook, "conversionReviewVersions")
		conversion["webhook"] = webhook
	}
}

func move(from map[string]any, oldName string, to map[string]any, newName string) {
	if value, found := from[oldName]; found {
		delete(from, oldName)
		to[newName] = value
	}
}

// Define adds the type of a CustomResourceDefinition.
func (types Types) Define(definition *Object) {
	if definition.Unread != nil || !strings.Contains(definition.ID.Name, ".") {
		return
	}
	names := Map(definition.Object, "spec", "names")
	t := newType(definition.ID.Name)
	t.custom, t.Kind, t.singular = true, Text(names, "kind"), Text(names, "singular")
	t.short, t.categories = texts(names["shortNames"]), texts(names["categories"])
	for _, version := range Maps(definition.Object, "spec", "versions") {
		if version["storage"] != true {
			continue
		}
		t.version = Text(version, "name")
		for _, c := range Maps(version, "additionalPrinterColumns") {
			if priority, _ := c["priority"].(int64); priority == 0 && Text(c, "jsonPath") != ".metadata.creationTimestamp" {
				t.Columns = append(t.Columns, at(Text(c, "name"), Text(c, "jsonPath")))
			}
		}
	}
	types[t.Name] = t
}

func texts(list any) (found []string) {
	items, _ := list.([]any)
	for _, item := range items {
		if text, ok := item.(string); ok {
			found = append(found, text)
		}
	}
	return found
}
