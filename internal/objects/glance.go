package objects

import (
	"bytes"
	"hash/maphash"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Glance is enough of a stored object to tell whether a write has changed it, and who made that write.
// It is taken from the stored bytes, since decoding every write of a change log would take many times as long as reading it.
type Glance struct {
	// UID and Owners are hashes of UIDs.
	UID    uint64
	Owners []uint64
	// Content is a hash of what a person can set, except for the Finalizers.
	Content, Finalizers uint64
	Managers            []Manager
	// Controlled is true if one of the owners is the object's controller.
	Controlled, Terminating bool
	// Unread says why only Content is known, which is then a hash of the stored bytes.
	Unread error
}

// Manager is one entry of an object's managedFields.
type Manager struct {
	Name, Subresource string
	// Time is in Unix seconds, or 0. Fields is a hash of the fields that the entry has.
	Time   int64
	Fields uint64
}

// Decoder reads stored values that come one at a time, as from a change log. It is not safe for concurrent use.
type Decoder struct {
	space Keyspace
	keys  kube.Keyring
	// statusFields has the number of each kind's status in protobuf, by the envelope's bytes for that kind.
	statusFields map[string]protowire.Number
	// names has each manager's name once.
	names map[string]string
}

// Decoder has the snapshot's prefix and keys.
func (s *Snapshot) Decoder() *Decoder { return NewDecoder(s.space, s.keys) }

// NewDecoder decrypts with the given keys.
func NewDecoder(space Keyspace, keys kube.Keyring) *Decoder {
	return &Decoder{space: space, keys: keys, statusFields: map[string]protowire.Number{}, names: map[string]string{}}
}

// AddKeys lets the decoder decrypt with more keys.
func (d *Decoder) AddKeys(keys kube.Keyring) { d.keys = d.keys.With(keys) }

// ID has an empty Type for a key that holds no object.
func (d *Decoder) ID(key string) ID { return d.space.idOf(key) }

// Decode returns an object with Unread set if the value cannot be read.
func (d *Decoder) Decode(key string, value []byte) *Object { return d.space.decode(key, value, d.keys) }

var glanceSeed = maphash.MakeSeed()

// mix adds a numbered part to a hash. The order of the parts matters.
func mix(hash uint64, number protowire.Number, part []byte) uint64 {
	return (hash+uint64(number))*0x9e3779b97f4a7c15 ^ maphash.Bytes(glanceSeed, part)
}

// Glance also adds the object's labels to a map, unless that is nil.
func (d *Decoder) Glance(key string, value []byte, labels map[string]string) (g Glance) {
	plain, err := d.keys.Decrypt(key, value)
	if body, isProtobuf := bytes.CutPrefix(plain, []byte(protobufPrefix)); isProtobuf {
		err = d.readProtobuf(&g, body, labels)
	} else if err == nil {
		err = d.readText(&g, plain, labels)
	}
	if err != nil {
		return Glance{Content: mix(0, 0, value), Unread: err}
	}
	return g
}

func (d *Decoder) intern(name []byte) string {
	text, known := d.names[string(name)]
	if !known {
		text = string(name)
		d.names[text] = text
	}
	return text
}
