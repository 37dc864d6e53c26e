package objects

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func configMap(data, status int) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {}, "data": {"n": "%d"}, "status": {"n": %d}}`, data, status)
}

// model holds each ConfigMap's data, by NAMESPACE/NAME.
type model map[string]int

func (m model) shuffle(s server, random *rand.Rand, writes int) {
	touched := map[string]clientv3.Op{}
	for range writes {
		path := fmt.Sprintf("ns%d/name%d", random.IntN(5), random.IntN(600))
		if key := "/registry/configmaps/" + path; random.IntN(4) == 0 {
			delete(m, path)
			touched[path] = clientv3.OpDelete(key)
		} else {
			m[path] = random.IntN(3)
			touched[path] = clientv3.OpPut(key, configMap(m[path], random.IntN(2)))
		}
	}
	var ops []clientv3.Op
	for _, op := range touched {
		ops = append(ops, op)
	}
	must(s.Txn(s.t.Context()).Then(ops...).Commit())
}

func wantDiff(t *testing.T, backup *Snapshot, present Side, then, now model) {
	t.Helper()
	want, got := map[string]Effect{}, map[string]Effect{}
	for path, value := range then {
		if current, exists := now[path]; !exists {
			want[path] = EffectRecreated
		} else if current != value {
			want[path] = EffectChangedBack
		}
	}
	for path := range now {
		if _, existed := then[path]; !existed {
			want[path] = EffectDeleted
		}
	}
	diff := must(Compare(t.Context(), backup, present, DiffOptions{Objects: true}))
	for _, change := range diff.Changes {
		got[change.Path()] = change.Effect
	}
	if !maps.Equal(got, want) || diff.Total() != len(want) || len(want) == 0 {
		t.Errorf("got %d changes and a total of %d; want %d", len(got), diff.Total(), len(want))
	}
}

func TestCompareAgreesWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s, rival := startServer(t), startServer(t)
	now, rivals := model{}, model{}
	for _, writes := range []int{3000, 10, 300} {
		now.shuffle(s, random, writes)
		earlier, then := s.snapshot(), maps.Clone(now)
		now.shuffle(s, random, writes)
		live, later := s.live(), s.snapshot()
		// What comes after the live side was opened is no part of it.
		s.put("/registry/configmaps/late/one", configMap(0, 0))
		wantDiff(t, earlier, live, then, now)
		wantDiff(t, earlier, later, then, now)
		wantDiff(t, later, earlier, now, then)
		must(s.Delete(t.Context(), "/registry/configmaps/late/one"))

		// Another history has the same identity and revisions, with other values.
		rivals.shuffle(rival, random, writes)
		wantDiff(t, earlier, rival.live(), then, rivals)
		wantDiff(t, rival.snapshot(), later, rivals, now)
	}
}

func TestChurnIsCountedAndSecretsAreHidden(t *testing.T) {
	s := startServer(t)
	write := func(n int) {
		s.put("/registry/configmaps/shop/status", configMap(0, n))
		s.put("/registry/leases/shop/a", configMap(n, 0))
		s.put(fmt.Sprint("/registry/events/shop/", n), configMap(0, 0))
		s.put(fmt.Sprint("/registry/minions/node-", n), configMap(0, 0))
		s.put("/registry/secrets/shop/a", configMap(4200+n, 0))
		s.put("/registry/secrets/shop/sealed", fmt.Sprint("k8s:enc:kms:v2:vault:", n))
		s.put("/calico/a", fmt.Sprint(n))
	}
	write(0)
	backup := s.snapshot()
	write(1)
	must(s.Delete(t.Context(), "/registry/minions/node-0"))
	describe := func(o DiffOptions) string {
		return string(must(json.Marshal(must(Compare(t.Context(), backup, s.live(), o)))))
	}
	for options, parts := range map[*DiffOptions][]string{
		{Fields: true}: {
			`"vanish":1,"return":1,"revert":2,`, `"hidden":{"leases":1,"events":1,"statusOnly":1},"otherKeys":1,"unread":1`,
			`"critical":[{"type":"nodes","name":"node-0","effect":"return"},{"type":"nodes","name":"node-1","effect":"vanish"}]`,
			`{"path":"data.n","from":"(hidden)","to":"(hidden)"}`,
		},
		{Fields: true, ShowSecrets: true}:                             {`{"path":"data.n","from":"4201","to":"4200"}`},
		{Fields: true, ShowChurn: true, Namespaces: []string{"shop"}}: {`{"vanish":1,"return":0,"revert":4,`, `{"path":"status.n","from":1,"to":0}`},
		{Types: []string{"leases"}}:                                   {`{"vanish":0,"return":0,"revert":1,`},
	} {
		got := describe(*options)
		for _, part := range parts {
			if !strings.Contains(got, part) {
				t.Errorf("%+v: %s lacks %s", options, got, part)
			}
		}
	}
}

func TestDifferences(t *testing.T) {
	for pair, want := range map[[2]string]string{
		{`{"a": {"b": 1, "c.d": 2}}`, `{"a": {"b": 1}}`}:                                      `[{a["c.d"] 2 <nil>}]`,
		{`{"a": [{"name": "x", "v": 1}]}`, `{"a": [{"name": "new"}, {"name": "x", "v": 2}]}`}: `[{a[name=new].name <nil> new} {a[name=x].v 1 2}]`,
		{`{"a": [{"name": "x"}, {"name": "y"}]}`, `{"a": [{"name": "y"}, {"name": "x"}]}`}:    `[{a [map[name:x] map[name:y]] [map[name:y] map[name:x]]}]`,
		{`{"a": [1, 2]}`, `{"a": [1]}`}:                                                       `[{a[1] 2 <nil>}]`,
		{`{"a": {}}`, `{}`}:                                                                   `[{a map[] <nil>}]`,
	} {
		var from, to map[string]any
		must(0, json.Unmarshal([]byte(pair[0]), &from))
		must(0, json.Unmarshal([]byte(pair[1]), &to))
		if got := fmt.Sprint(Differences(from, to)); got != want {
			t.Errorf("%v: got %s; want %s", pair, got, want)
		}
	}
}
