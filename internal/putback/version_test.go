package putback

import (
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

func TestDiscoveryNeverPrefersTheTemporaryVersion(t *testing.T) {
	for _, own := range []string{"v1", "v1alpha1", "v1alpha", "v1beta", "v1p1beta1", "stable"} {
		if version.CompareKubeAwareVersionStrings(own, temporaryVersion) <= 0 {
			t.Errorf("%s is preferred to %s", temporaryVersion, own)
		}
	}
}

func TestAVersionThatWasStoredInSpiteOfAnErrorIsRemoved(t *testing.T) {
	for _, answer := range []int{http.StatusInternalServerError, http.StatusGatewayTimeout} {
		f, p := startFakeAPI(t, map[string]string{definitionPath: definitionText, "/apis/example.com/v1/things": emptyList},
			map[string]int{"PATCH " + definitionPath: answer})
		definition := parseItem(t, objects.Definitions, customType, definitionText)
		p.done[definition] = &Result{}
		r, err := p.api.find(t.Context(), parseObject(t, thingText).GroupVersionKind())
		if err != nil {
			t.Fatal(err)
		}
		if added, _ := p.addVersion(t.Context(), definition, r); added || !hasTemporaryVersion(f.get(definitionPath)) {
			t.Fatalf("HTTP %d: the version must be stored, and not count as added", answer)
		}
		p.removeVersions(t.Context(), false)
		if hasTemporaryVersion(f.get(definitionPath)) {
			t.Errorf("HTTP %d: the version stays: %+v", answer, p.done[definition])
		}
	}
}

func appliedAs(versionName string) []metav1.ManagedFieldsEntry {
	return []metav1.ManagedFieldsEntry{{Manager: "helm", Operation: metav1.ManagedFieldsOperationApply, APIVersion: "example.com/" + versionName}}
}

func (f *fakeAPI) wantManagerInV1(t *testing.T) {
	t.Helper()
	if got, want := asJSON(t, f.get(thingPath).GetManagedFields()), asJSON(t, appliedAs("v1")); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheBackupsManagersNameNoVersionThatIsGone(t *testing.T) {
	for _, versionName := range []string{"v1", "v1beta1", temporaryVersion} {
		f, p := startFakeAPI(t, map[string]string{thingPath: thingText}, nil)
		p.restoreManagers(t.Context(), appliedAs(versionName), f.get(thingPath), &Result{})
		f.wantManagerInV1(t)
	}
}

func TestASecondRunFixesObjectsWhoseCRDHasLostTheVersion(t *testing.T) {
	thing := parseObject(t, thingText)
	thing.SetManagedFields(appliedAs(temporaryVersion))
	f, p := startFakeAPI(t, map[string]string{thingPath: asJSON(t, thing)}, nil)
	if result := putItems(t, p, parseItem(t, customType, "a", thingText)); result.Status != Completed {
		t.Errorf("got %+v", result)
	}
	f.wantManagerInV1(t)
}

func TestThePlanNamesTheTemporaryVersion(t *testing.T) {
	const withStatus = "versions: [{name: v1, served: true, subresources: {status: {}}}]"
	for name, c := range map[string]struct {
		spec, status    string
		crdExists, want bool
	}{
		"the CRD exists":        {spec: withStatus, status: "{id: x}", crdExists: true, want: true},
		"the CRD was deleted":   {spec: withStatus, status: "{id: x}", want: true},
		"no status":             {spec: withStatus, status: "{}"},
		"no status subresource": {spec: "versions: [{name: v1, served: true}]", status: "{id: x}"},
		"a conversion webhook":  {spec: withStatus + ", conversion: {strategy: Webhook}", status: "{id: x}"},
	} {
		crd := "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + customType + "}, spec: {" + c.spec + "}}"
		live := map[string]string{"/apis/example.com/v1": "resources: []"}
		if c.crdExists {
			live[definitionPath] = crd
			live["/apis/example.com/v1"] = "resources: [{name: things, kind: Thing, namespaced: true}, {name: things/status, kind: Thing}]"
		}
		f, p := startFakeAPI(t, live, nil)
		p = p.newPass(p.api.withDryRun())
		definition := parseItem(t, objects.Definitions, customType, crd)
		definition.Namespace = ""
		thing := parseItem(t, customType, "a", "{apiVersion: example.com/v1, kind: Thing, status: "+c.status+"}")
		thing.needs = []*item{definition}
		result := putItems(t, p, definition, thing)
		if got := strings.Contains(asJSON(t, p.done[definition].Notes), temporaryVersion); got != c.want || !result.Status.Changes() {
			t.Errorf("%s: got %+v and %+v", name, p.done[definition], result)
		}
		if hasTemporaryVersion(f.get(definitionPath)) || f.get(thingPath).GetName() != "" {
			t.Errorf("%s: the dry run stored something: %s", name, f.written())
		}
	}
}
