package putback

import (
	"net/http"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/objects"
)

const terminating = "deletionTimestamp: '2026-01-01T00:00:00Z'"

func thingWith(metadata, spec string) string {
	return "{apiVersion: example.com/v1, kind: Thing, spec: {" + spec + "}, metadata: {name: a, namespace: shop, resourceVersion: '1', " + metadata + "}}"
}

func TestWhatBecomesOfAnObject(t *testing.T) {
	for name, c := range map[string]struct {
		live               string
		overwrite, implied bool
		want               Status
		method             string
	}{
		"missing":                     {want: Created, method: "POST"},
		"changed":                     {live: thingWith("", "colour: red"), want: Exists},
		"changed, with --overwrite":   {live: thingWith("", "colour: red"), overwrite: true, want: Overwritten, method: "PUT"},
		"unchanged, with --overwrite": {live: thingWith("", "colour: blue"), overwrite: true, want: Exists},
		"implied, with --overwrite":   {live: thingWith("", "colour: red"), overwrite: true, implied: true, want: Exists},
		"being deleted":               {live: thingWith(terminating, ""), overwrite: true, want: Failed},
		"waiting for its owners":      {live: thingWith("annotations: {"+ownersPending+": 'true'}", ""), want: Adopted, method: "PATCH"},
	} {
		f, p := startFakeAPI(t, map[string]string{thingPath: c.live}, nil)
		p.options.Overwrite = c.overwrite
		it := parseItem(t, customType, "a", thingWith("", "colour: blue"))
		it.implied = c.implied

		plan := putItems(t, p.newPass(p.api.withDryRun()), it)
		planned := f.written()
		if plan.Status != c.want || planned != "" && !strings.HasSuffix(planned, "?dryRun=All") {
			t.Errorf("%s: the plan is %+v after %q", name, plan, planned)
		}
		result := putItems(t, p, it)
		method, _, _ := strings.Cut(strings.TrimLeft(strings.TrimPrefix(f.written(), planned), ", "), " ")
		if result.Status != c.want || method != c.method {
			t.Errorf("%s: got %+v after %q", name, result, f.written())
		}
	}
}

func TestASkippedObjectIsLeftOutOnlyIfItMayBeMissed(t *testing.T) {
	const command = "etcd-restore put-back b things.example.com/a -n shop"
	for name, c := range map[string]struct {
		skip                       *skip
		live, toNamespace, command string
		leftOut                    bool
	}{
		"re-created":           {skip: skipRecreated},
		"a finished task":      {skip: skipFinishedTask, leftOut: true, command: command},
		"still in the cluster": {skip: skipFinishedTask, live: thingText},
		"being deleted":        {skip: skipFinishedTask, live: thingWith(terminating, ""), leftOut: true, command: command},
		"in a copy":            {skip: skipFinishedTask, live: thingText, toNamespace: "copy", leftOut: true, command: command},
	} {
		_, p := startFakeAPI(t, map[string]string{thingPath: c.live}, nil)
		p.options = Options{Command: "etcd-restore put-back b", ToNamespace: c.toNamespace}
		got := putItems(t, p, &item{ID: objects.ID{Type: customType, Namespace: "shop", Name: "a"}, kind: thingKind, skip: c.skip})
		if got.Status != Skipped || got.LeftOut != c.leftOut || got.Command != c.command {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestAnObjectThatTheCredentialsMayNotRead(t *testing.T) {
	for forWorkload, want := range map[bool]Status{false: Failed, true: Skipped} {
		_, p := startFakeAPI(t, nil, map[string]int{"GET " + thingPath: http.StatusForbidden})
		it := parseItem(t, customType, "a", thingText)
		it.forWorkload = forWorkload
		if got := putItems(t, p, it); got.Status != want || got.LeftOut != forWorkload {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestAJobIsSuspendedUnlessItIsNamed(t *testing.T) {
	for _, named := range []bool{false, true} {
		f, p := startFakeAPI(t, nil, nil)
		job := parseItem(t, "jobs", "a", "{apiVersion: batch/v1, kind: Job, spec: {}}")
		job.named = named
		if got := putItems(t, p, job); got.Status != Created || isSuspended(f.get("/apis/batch/v1/namespaces/shop/jobs/a").Object) == named {
			t.Errorf("named is %t: got %+v", named, got)
		}
	}
}

func TestAnOwnedObject(t *testing.T) {
	for name, c := range map[string]struct {
		liveOwner string
		want      Status
		ownerUID  string
	}{
		"the owner was never deleted": {liveOwner: thingWith("uid: old", ""), want: Skipped},
		"the owner is new":            {liveOwner: thingWith("uid: new", ""), want: Created, ownerUID: "new"},
		"the owner is being deleted":  {liveOwner: thingWith("uid: old, "+terminating, ""), want: Created},
		"the owner is gone":           {want: Created},
	} {
		f, p := startFakeAPI(t, map[string]string{thingPath: c.liveOwner}, nil)
		secret := parseItem(t, "secrets", "a", "{apiVersion: v1, kind: Secret, metadata: {ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: a, uid: old}]}}")
		secret.parent = parseItem(t, customType, "a", thingWith("uid: old", ""))
		got := putItems(t, p, secret)
		var ownerUID string
		for _, reference := range f.get("/api/v1/namespaces/shop/secrets/a").GetOwnerReferences() {
			ownerUID += string(reference.UID)
		}
		if got.Status != c.want || ownerUID != c.ownerUID {
			t.Errorf("%s: got %+v with the owner %q", name, got, ownerUID)
		}
	}
}

func volume(name, disk, policy, claimRef string) string {
	return "{apiVersion: v1, kind: PersistentVolume, metadata: {name: " + name + "}, spec: {csi: {volumeHandle: " + disk +
		"}, persistentVolumeReclaimPolicy: " + policy + ", claimRef: {" + claimRef + "}}}"
}

func TestWhatBecomesOfAVolumeAndItsClaim(t *testing.T) {
	const volumePath, ownClaim = "/api/v1/persistentvolumes/v", "namespace: shop, name: a, uid: old"
	claim := func(volumeName, metadata string) string {
		return "{apiVersion: v1, kind: PersistentVolumeClaim, spec: {volumeName: " + volumeName + "}, metadata: {name: a, uid: old, " + metadata + "}}"
	}
	for name, c := range map[string]struct {
		volume, otherVolume, claim string
		wantVolume, wantClaim      Status
		policy, claimUID           string
	}{
		"gone":     {wantVolume: Created, wantClaim: Created, policy: retain},
		"released": {volume: volume("v", "d", "Delete", ownClaim), wantVolume: Reserved, wantClaim: Created, policy: retain},
		"still bound": {
			volume: volume("v", "d", "Delete", ownClaim), claim: claim("v", ""),
			wantVolume: Exists, wantClaim: Exists, policy: "Delete", claimUID: "old",
		},
		"the PVC is being deleted": {
			volume: volume("v", "d", "Delete", ownClaim), claim: claim("v", terminating),
			wantVolume: Reserved, wantClaim: Failed, policy: retain, claimUID: "old",
		},
		"bound to another PVC": {
			volume:     volume("v", "d", "Delete", "namespace: bank, name: b, uid: other"),
			wantVolume: Failed, wantClaim: Failed, policy: "Delete", claimUID: "other",
		},
		"the name is another disk's": {volume: volume("v", "e", "Delete", ""), wantVolume: Failed, wantClaim: Failed, policy: "Delete"},
		"the disk is another PV's":   {otherVolume: volume("w", "d", retain, ""), wantVolume: Failed, wantClaim: Failed},
		"the PVC uses another PV":    {claim: claim("w", ""), wantVolume: Skipped, wantClaim: Exists},
	} {
		f, p := startFakeAPI(t, map[string]string{
			volumePath: c.volume, "/api/v1/namespaces/shop/persistentvolumeclaims/a": c.claim,
			"/api/v1/persistentvolumes": "{apiVersion: v1, kind: List, items: [" + c.otherVolume + "]}",
		}, nil)
		pv, pvc := parseItem(t, objects.Volumes, "v", volume("v", "d", "Delete", ownClaim)), parseItem(t, objects.Claims, "a", claim("v", ""))
		pv.Namespace = ""
		pv.claim = pvc
		pvc.needs = []*item{pv}
		if got := putItems(t, p, pv, pvc); p.done[pv].Status != c.wantVolume || got.Status != c.wantClaim {
			t.Errorf("%s: got %+v and %+v", name, p.done[pv], got)
		}
		if live := f.get(volumePath).Object; reclaimPolicy(live) != c.policy || objects.Text(live, "spec", "claimRef", "uid") != c.claimUID {
			t.Errorf("%s: the PV is %v", name, live)
		}
	}
}

func TestWhenAnAutoscalerIsPutBack(t *testing.T) {
	const setPath = "/apis/apps/v1/namespaces/shop/statefulsets/db"
	for name, c := range map[string]struct {
		whenScaled, claim string
		named             bool
		want              Status
	}{
		"no PVC is at risk":             {whenScaled: "Delete", claim: "data-db-0", want: Created},
		"a PVC would be deleted":        {whenScaled: "Delete", claim: "data-db-2", want: Skipped},
		"a PVC would be deleted, named": {whenScaled: "Delete", claim: "data-db-2", named: true, want: Failed},
		"a PVC would go unused":         {whenScaled: retain, claim: "data-db-2", want: Skipped},
		"a PVC would go unused, named":  {whenScaled: retain, claim: "data-db-2", named: true, want: Created},
	} {
		_, p := startFakeAPI(t, map[string]string{
			"/apis/autoscaling/v2": "resources: [{name: horizontalpodautoscalers, kind: HorizontalPodAutoscaler, namespaced: true}]",
			setPath: "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db, namespace: shop}, spec: {volumeClaimTemplates: [{metadata: {name: data}}], " +
				retentionField + ": {whenScaled: " + c.whenScaled + "}}}",
			setPath + "/scale": "{apiVersion: autoscaling/v1, kind: Scale, spec: {replicas: 3}}",
			"/api/v1/namespaces/shop/persistentvolumeclaims": "{apiVersion: v1, kind: PersistentVolumeClaimList, items: [{metadata: {name: " + c.claim + "}}]}",
		}, nil)
		scaler := parseItem(t, autoscalers, "a", "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {scaleTargetRef: {kind: StatefulSet, name: db}}}")
		scaler.named = c.named
		if got := putItems(t, p, scaler); got.Status != c.want || got.LeftOut != (c.want == Skipped) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
