//go:build lab

package lab

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// unservedPrefix is a type that no API server serves. Three of them would not hold many gigabytes in their caches on one machine.
	unservedPrefix = "/registry/bench.example.com/workloads/"
	servedPrefix   = "/registry/configmaps/default/ballast-"
)

// ballast is one kind of made-up objects.
type ballast struct {
	prefix string
	next   func(*rand.Rand) (key, value []byte)
}

var unserved, served = ballast{unservedPrefix, workload}, ballast{servedPrefix, configMap}

// configMap holds a workload, and is stored as the API server stores it.
func configMap(r *rand.Rand) (key, value []byte) {
	_, content := workload(r)
	name := fmt.Sprintf("%016x", r.Uint64())
	object := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "ballast-" + name, UID: types.UID(name)}, Data: map[string]string{"workload": string(content)}}
	raw, _ := object.Marshal() // Neither can fail.
	wrapped, _ := (&runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, Raw: raw}).Marshal()
	return []byte(servedPrefix + name), append([]byte("k8s\x00"), wrapped...)
}

// grownSnapshot returns a snapshot of the lab with ballast added, and how many keys that is.
// Writing into the file takes a tenth of the time that three members would need.
func (l *lab) grownSnapshot(t testing.TB, size int64, kind ballast) (path string, keys int) {
	t.Helper()
	path = l.plainSnapshot(t)
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true, NoFreelistSync: true, InitialMmapSize: int(2 * size)})
	check(t, err)
	random := rand.New(rand.NewPCG(1, uint64(size)))
	var used int64
	for used < size {
		check(t, db.Update(func(tx *bolt.Tx) error {
			records := tx.Bucket([]byte("key"))
			records.FillPercent = 0.9 // As etcd has it.
			last, _ := records.Cursor().Last()
			revision := int64(binary.BigEndian.Uint64(last))
			for range 5000 {
				revision, keys = revision+1, keys+1
				key, value := kind.next(random)
				record, err := proto.Marshal(&mvccpb.KeyValue{Key: key, Value: value, CreateRevision: revision, ModRevision: revision, Version: 1})
				check(t, err)
				check(t, records.Put(append(binary.BigEndian.AppendUint64(nil, uint64(revision)), "_\x00\x00\x00\x00\x00\x00\x00\x00"...), record))
			}
			return nil
		}))
		check(t, db.View(func(tx *bolt.Tx) error {
			used = tx.Size()
			return nil
		}))
	}
	check(t, db.Close())
	check(t, os.Truncate(path, used))
	appendChecksum(t, path)
	return path, keys
}

func appendChecksum(t testing.TB, path string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	check(t, err)
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	check(t, err)
	_, err = file.Write(hash.Sum(nil))
	check(t, err)
	check(t, file.Close())
}

var words = strings.Fields(`account api audit auth billing broker cache cart catalog checkout cron event export gateway image index invoice ledger
	mail media metrics order payment profile proxy queue report router search session shipping stock store stream sync tax user vault web worker`)

// workload returns a custom resource with what makes real ones differ: names, IDs, digests, times and a varying spec.
func workload(r *rand.Rand) (key, value []byte) {
	word := func() string { return words[r.IntN(len(words))] }
	hex := func(digits int) string {
		return fmt.Sprintf("%016x%016x%016x%016x", r.Uint64(), r.Uint64(), r.Uint64(), r.Uint64())[:digits]
	}
	uid := func() string { return strings.Join([]string{hex(8), hex(4), hex(4), hex(4), hex(12)}, "-") }
	app, namespace := word()+"-"+word(), fmt.Sprintf("%s-%d", word(), r.IntN(20))
	owner := app + "-" + hex(10)
	name, created := owner+"-"+hex(5), time.Unix(1750000000+r.Int64N(3e7), 0).UTC().Format(time.RFC3339)
	token := make([]byte, 96)
	for i := range token {
		token[i] = byte(r.Uint32())
	}
	var containers, statuses []string
	for range 1 + r.IntN(2) {
		var env []string
		for range 2 + r.IntN(8) {
			env = append(env, fmt.Sprintf(`{"name":"%s_URL","value":"https://%s.%s.svc:%d"}`, strings.ToUpper(word()), word(), namespace, 8000+r.IntN(100)))
		}
		container, image := word(), fmt.Sprintf("registry.example.com/%s:1.%d.%d", app, r.IntN(30), r.IntN(10))
		containers = append(containers, fmt.Sprintf(`{"env":[%s],"image":%q,"imagePullPolicy":"IfNotPresent","name":%q,`+
			`"resources":{"limits":{"memory":"%dMi"},"requests":{"cpu":"%dm"}},"terminationMessagePath":"/dev/termination-log"}`,
			strings.Join(env, ","), image, container, 64<<r.IntN(6), 50*(1+r.IntN(20))))
		statuses = append(statuses, fmt.Sprintf(`{"containerID":"containerd://%s","image":%q,"imageID":"sha256:%s","name":%q,"ready":true,"restartCount":%d,`+
			`"state":{"running":{"startedAt":%q}}}`, hex(64), image, hex(64), container, r.IntN(4), created))
	}
	return []byte(unservedPrefix + namespace + "/" + name), fmt.Appendf(nil, `{"apiVersion":"bench.example.com/v1","kind":"Workload",`+
		`"metadata":{"annotations":{"checksum/config":%q,"checksum/secret":"`+hex(64)+`","trace":"`+base64.StdEncoding.EncodeToString(token)+`"},"creationTimestamp":%[2]q,"labels":{"app.kubernetes.io/name":%[3]q},`+
		`"managedFields":[{"apiVersion":"bench.example.com/v1","fieldsType":"FieldsV1","fieldsV1":{"f:metadata":{"f:labels":{".":{},"f:app.kubernetes.io/name":{}},`+
		`"f:ownerReferences":{}},"f:spec":{"f:containers":{},"f:nodeName":{}}},"manager":"controller","operation":"Update","time":%[2]q}],`+
		`"name":%[4]q,"namespace":%q,"ownerReferences":[{"apiVersion":"apps/v1","controller":true,"kind":"ReplicaSet","name":%q,"uid":%q}],"uid":%q},`+
		`"spec":{"containers":[%s],"nodeName":"worker-%d"},"status":{"containerStatuses":[%s],"phase":"Running","podIP":"10.%d.%d.%d"}}`,
		hex(64), created, app, name, namespace, owner, uid(), uid(),
		strings.Join(containers, ","), r.IntN(500), strings.Join(statuses, ","), r.IntN(256), r.IntN(256), r.IntN(256))
}
