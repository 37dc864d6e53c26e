package objects

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// nodePortsKey is the API server's record of the node ports in use. It is encrypted like a Service, and read at every start.
const nodePortsKey = "ranges/servicenodeports"

// sampler decrypts values, and keeps one for each type and encryption key.
type sampler struct {
	space   Keyspace
	keys    kube.Keyring
	samples map[sampleID]*kube.Sealed
	// defined has the names of the CRDs.
	defined map[string]bool
}

// sampleID includes the key's fingerprint, since a key's name can stay while its secret changes. A locked value has none.
type sampleID struct{ kind, keyName, fingerprint string }

func newSampler(space Keyspace, keys kube.Keyring) sampler {
	return sampler{space: space, keys: keys, samples: map[sampleID]*kube.Sealed{}, defined: map[string]bool{}}
}

// open returns the value decrypted, or as it is if no key decrypts it.
func (s sampler) open(key string, value []byte) []byte {
	kind, name := s.space.split(key)
	if s.space.relative(key) == nodePortsKey {
		kind = "services"
	}
	// OpenShift's own API servers keep their keys in Secrets, so those come back with the data.
	if kind == "" || s.space.isOpenShiftOwn(key) {
		return value
	}
	if kind == Definitions {
		s.defined[name] = true
	}
	sealed, isSealed := kube.ParseSealed(key, value)
	if !isSealed {
		s.samples[sampleID{kind: kind}] = nil
		return value
	}
	plain, fingerprint := s.keys.Unseal(sealed)
	if id := (sampleID{kind, sealed.KeyName(), fingerprint}); s.samples[id] == nil {
		sealed.Ciphertext = bytes.Clone(sealed.Ciphertext)
		s.samples[id] = &sealed
	}
	if plain == nil {
		return value
	}
	return plain
}

// list returns the samples, and those of their values that no key decrypted.
func (s sampler) list() (samples []kube.Sample, locked []kube.Sealed) {
	ids := slices.SortedFunc(maps.Keys(s.samples), func(a, b sampleID) int {
		return cmp.Or(strings.Compare(a.kind, b.kind), strings.Compare(a.keyName, b.keyName), strings.Compare(a.fingerprint, b.fingerprint))
	})
	builtIn := builtInTypes()
	for _, id := range ids {
		sample := kube.Sample{Sealed: s.samples[id]}
		if t, known := builtIn[id.kind]; known {
			sample.Type = schema.GroupResource{Group: t.groups[0], Resource: t.plural}
		} else if s.defined[id.kind] {
			sample.Type = schema.ParseGroupResource(id.kind)
		}
		samples = append(samples, sample)
		if sample.Sealed != nil && id.fingerprint == "" {
			locked = append(locked, *sample.Sealed)
		}
	}
	return samples, locked
}

// Unlocks reports whether the keys decrypt something that the summary was made without.
func (s Summary) Unlocks(keys kube.Keyring) bool {
	return slices.ContainsFunc(s.locked, func(sealed kube.Sealed) bool {
		plain, _ := keys.Unseal(sealed)
		return plain != nil
	})
}

// MissingKeys names the encryption keys that some values need, and that the summary was made without. A KMS plugin's key is never at hand, and does not count.
func (s Summary) MissingKeys() []string {
	var samples []kube.Sample
	for _, sealed := range s.locked {
		if sealed.Provider != "kms" {
			samples = append(samples, kube.Sample{Sealed: &sealed})
		}
	}
	return kube.KeyNames(samples)
}
