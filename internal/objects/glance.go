package objects

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/maphash"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// Glance is enough of a stored object to tell whether a write has changed it, and who made that write.
// It costs about a fiftieth of decoding the object.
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
	var metadata []byte
	if body, isProtobuf := bytes.CutPrefix(plain, []byte(protobufPrefix)); isProtobuf {
		metadata, g.Content, err = d.splitProtobuf(body)
	} else if err == nil {
		metadata, g.Content, err = splitText(plain)
	}
	if err == nil && !d.readMetadata(&g, metadata, labels) {
		err = errDamaged
	}
	if err != nil {
		return Glance{Content: mix(0, 0, value), Unread: err}
	}
	return g
}

// eachField visits a protobuf message's fields. A number comes as its encoded bytes. It reports whether the message is whole.
func eachField(message []byte, visit func(number protowire.Number, value []byte)) bool {
	for len(message) > 0 {
		number, kind, size := protowire.ConsumeTag(message)
		if size < 0 || kind == protowire.StartGroupType {
			return false
		}
		message = message[size:]
		var value []byte
		if kind == protowire.BytesType {
			value, size = protowire.ConsumeBytes(message)
		} else if size = protowire.ConsumeFieldValue(number, kind, message); size >= 0 {
			value = message[:size]
		}
		if size < 0 {
			return false
		}
		visit(number, value)
		message = message[size:]
	}
	return true
}

// firstTwo returns the fields 1 and 2 of a message, as those of a map's entry.
func firstTwo(message []byte) (first, second []byte) {
	eachField(message, func(number protowire.Number, value []byte) {
		switch number {
		case 1:
			first = value
		case 2:
			second = value
		}
	})
	return first, second
}

func (d *Decoder) splitProtobuf(envelope []byte) (metadata []byte, content uint64, err error) {
	kind, raw := firstTwo(envelope)
	status, known := d.statusFields[string(kind)]
	if !known {
		status = statusField(kind)
		d.statusFields[string(kind)] = status
	}
	isWhole := eachField(raw, func(number protowire.Number, value []byte) {
		if number == 1 {
			metadata = value
		} else if number != status {
			content = mix(content, number, value)
		}
	})
	if !isWhole || metadata == nil {
		return nil, 0, errDamaged
	}
	return metadata, content, nil
}

// statusField is 0 for a kind that has no status, or that we have no definition of.
func statusField(typeMeta []byte) protowire.Number {
	apiVersion, kind := firstTwo(typeMeta)
	typed, err := scheme().New(schema.FromAPIVersionAndKind(string(apiVersion), string(kind)))
	if err != nil {
		return 0
	}
	field, _ := reflect.TypeOf(typed).Elem().FieldByName("Status")
	_, tag, _ := strings.Cut(field.Tag.Get("protobuf"), ",")
	digits, _, _ := strings.Cut(tag, ",")
	number, _ := strconv.ParseInt(digits, 10, 32)
	return protowire.Number(number)
}

// splitText takes JSON or CBOR. It returns the metadata as protobuf, so that one function reads all metadata.
func splitText(plain []byte) (metadata []byte, content uint64, err error) {
	if !bytes.HasPrefix(plain, []byte("{")) {
		var o Object
		if err = cmp.Or(o.unmarshal(plain), o.limitNesting()); err != nil {
			return nil, 0, err
		}
		plain, _ = json.Marshal(o.Object) // What does not encode, does not parse below.
	}
	var parts map[string]json.RawMessage
	var meta metav1.ObjectMeta
	if json.Unmarshal(plain, &parts) != nil || json.Unmarshal(parts["metadata"], &meta) != nil {
		return nil, 0, errDamaged
	}
	for name, part := range parts {
		if name != "metadata" && name != "status" && name != "apiVersion" {
			content += mix(maphash.String(glanceSeed, name), 0, part)
		}
	}
	metadata, err = meta.Marshal()
	return metadata, content, err
}

// The numbers of ObjectMeta's fields in protobuf.
const (
	metaUID               = 5
	metaDeletionTimestamp = 9
	metaLabel             = 11
	metaAnnotation        = 12
	metaOwner             = 13
	metaFinalizer         = 14
	metaManagedFields     = 17
)

func (d *Decoder) readMetadata(g *Glance, metadata []byte, labels map[string]string) (isWhole bool) {
	return eachField(metadata, func(number protowire.Number, value []byte) {
		switch number {
		case metaUID:
			g.UID = maphash.Bytes(glanceSeed, value)
		case metaDeletionTimestamp:
			g.Terminating = true
		case metaLabel:
			if g.Content = mix(g.Content, number, value); labels != nil {
				name, text := firstTwo(value)
				labels[string(name)] = string(text)
			}
		case metaAnnotation:
			if name, _ := firstTwo(value); !slices.Contains(churnAnnotations, string(name)) {
				g.Content = mix(g.Content, number, value)
			}
		case metaOwner:
			g.Content = mix(g.Content, number, value)
			g.readOwner(value)
		case metaFinalizer:
			g.Finalizers = mix(g.Finalizers, number, value)
		case metaManagedFields:
			g.Managers = append(g.Managers, d.readManager(value))
		}
	})
}

func (g *Glance) readOwner(reference []byte) {
	const uid, controller = 4, 6
	eachField(reference, func(number protowire.Number, value []byte) {
		switch number {
		case uid:
			g.Owners = append(g.Owners, maphash.Bytes(glanceSeed, value))
		case controller:
			g.Controlled = g.Controlled || bytes.Equal(value, []byte{1})
		}
	})
}

func (d *Decoder) readManager(entry []byte) (m Manager) {
	const manager, time, fields, subresource = 1, 4, 7, 8
	eachField(entry, func(number protowire.Number, value []byte) {
		switch number {
		case manager:
			m.Name = d.intern(value)
		case time:
			encoded, _ := firstTwo(value)
			seconds, _ := protowire.ConsumeVarint(encoded)
			m.Time = int64(seconds)
		case fields:
			m.Fields = maphash.Bytes(glanceSeed, value)
		case subresource:
			m.Subresource = d.intern(value)
		}
	})
	return m
}

func (d *Decoder) intern(name []byte) string {
	text, known := d.names[string(name)]
	if !known {
		text = string(name)
		d.names[text] = text
	}
	return text
}
