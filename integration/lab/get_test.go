//go:build lab

package lab

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func manifest(t testing.TB, name string) string {
	text, err := os.ReadFile("testdata/" + name)
	check(t, err)
	return strings.NewReplacer(
		"POD", strings.ReplaceAll(podSpec("unused"), "\n", ""),
		"TEMPLATE", `{metadata: {labels: {app: one}}, spec: {nodeSelector: {absent: "true"}, containers: [{name: one, image: one}]}}`,
	).Replace(string(text))
}

func parseList(t testing.TB, text string) []unstructured.Unstructured {
	var list unstructured.UnstructuredList
	check(t, json.Unmarshal([]byte(text), &list))
	return list.Items
}

// getAgreesWithKubectl compares every object of every type. One that changed between the two looks must only be there.
func getAgreesWithKubectl(t *testing.T, l *lab) {
	l.apply(t, manifest(t, "zoo.yaml"))
	l.openShop(t)
	// ComponentStatuses are computed, and events are stored once, in their older form.
	types := slices.DeleteFunc(strings.Fields(l.kubectl(t, "api-resources", "--verbs=list", "-o=name")), func(name string) bool {
		return name == "componentstatuses" || name == "events.events.k8s.io"
	})
	args := []string{strings.Join(types, ","), "-A", "-o", "json", "--show-managed-fields"}
	eventually(t, "an object of each type to stay the same between the two looks", func() error {
		served := parseList(t, l.kubectl(t, append([]string{"get"}, args...)...))
		out, err := l.try(slices.Concat([]string{"run", l.product, "get", l.backup(t), "--show-secrets"}, args)...)
		check(t, err)
		stored := map[string]unstructured.Unstructured{}
		for _, o := range parseList(t, out.stdout) {
			stored[string(o.GetUID())] = o
		}
		compared, total := map[string]int{}, 0
		for _, want := range served {
			got, found := stored[string(want.GetUID())]
			if !found {
				return fmt.Errorf("get lacks the %s %s", want.GetKind(), want.GetName())
			}
			if got.GetResourceVersion() == want.GetResourceVersion() {
				compared[want.GetKind()], total = compared[want.GetKind()]+1, total+1
				wantSame(t, got, want)
			}
		}
		if t.Logf("%d objects of %d types were compared", total, len(compared)); len(compared) != len(types) {
			return fmt.Errorf("those were %v, and the API lists %v", compared, types)
		}
		return nil
	})
}

// wantSame allows for the differences that the manual lists.
func wantSame(t testing.TB, got, want unstructured.Unstructured) {
	if slices.Contains([]string{"DeviceClass", "ResourceClaim", "ResourceClaimTemplate", "ResourceSlice", "VolumeAttributesClass"}, got.GetKind()) {
		got.SetAPIVersion(want.GetAPIVersion())
	}
	switch got.GetKind() {
	case "CSINode":
		delete(got.Object, "status")
	case "ResourceSlice":
		unstructured.RemoveNestedField(want.Object, "spec", "devices")
	}
	if !reflect.DeepEqual(got.Object, want.Object) {
		t.Errorf("get has\n%s\nand kubectl\n%s", asJSON(t, got.Object), asJSON(t, want.Object))
	}
}

func asJSON(t testing.TB, value any) []byte {
	text, err := json.Marshal(value)
	check(t, err)
	return text
}
