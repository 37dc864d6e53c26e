package objects

import (
	"bytes"
	"hash/maphash"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// eachField visits a protobuf message's fields. A number comes as its encoded bytes. It reports whether the message is whole.
func eachField(message []byte, visit func(number protowire.Number, value []byte)) bool {
	for len(message) > 0 {
		// Most fields are short texts with a small number, and reading those here takes half the time.
		if len(message) > 1 && message[0]&0x87 == byte(protowire.BytesType) && message[1] < 0x80 && int(message[1])+2 <= len(message) {
			end := int(message[1]) + 2
			visit(protowire.Number(message[0]>>3), message[2:end])
			message = message[end:]
			continue
		}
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

func (d *Decoder) readProtobuf(g *Glance, envelope []byte, labels map[string]string) error {
	var metadata []byte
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
			g.Content = mix(g.Content, number, value)
		}
	})
	if !isWhole || metadata == nil || !d.readMetadata(g, metadata, string(kind) == podTypeMeta, labels) {
		return errDamaged
	}
	return nil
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

// podTypeMeta is the apiVersion v1 and the kind Pod, in protobuf.
const podTypeMeta = "\x0a\x02v1\x12\x03Pod"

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

func (d *Decoder) readMetadata(g *Glance, metadata []byte, isPod bool, labels map[string]string) (isWhole bool) {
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
			// The owners have been read by now. Pods are most of a cluster, and nobody asks who wrote a controller's.
			if !g.Controlled || !isPod {
				g.Managers = append(g.Managers, d.readManager(value))
			}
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
