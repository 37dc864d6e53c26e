package objects

import (
	"bytes"
	"cmp"
	"encoding/json"
	"hash/maphash"
	"slices"

	"github.com/tidwall/gjson"
)

func hashText(text string) uint64 { return maphash.String(glanceSeed, text) }

// hashMember is for a sum, so that the order of an object's members does not matter.
func hashMember(kind string, name, value gjson.Result) uint64 {
	return maphash.Comparable(glanceSeed, [3]string{kind, name.Str, value.Raw})
}

// readText takes JSON or CBOR. It skips over values without checking them, which decoding does later if that is needed.
func (d *Decoder) readText(g *Glance, plain []byte, labels map[string]string) error {
	if !bytes.HasPrefix(plain, []byte("{")) {
		var o Object
		if err := cmp.Or(o.unmarshal(plain), o.limitNesting()); err != nil {
			return err
		}
		plain, _ = json.Marshal(o.Object) // What does not encode has no metadata below.
	}
	err := errDamaged
	for name, value := range gjson.ParseBytes(plain).ForEach {
		if name.Str == "metadata" && value.IsObject() {
			err = nil
			d.readTextMetadata(g, value, labels)
		} else if name.Str != "status" && name.Str != "apiVersion" {
			g.Content += hashMember("", name, value)
		}
	}
	return err
}

func (d *Decoder) readTextMetadata(g *Glance, metadata gjson.Result, labels map[string]string) {
	for field, value := range metadata.ForEach {
		switch field.Str {
		case "uid":
			g.UID = hashText(value.Str)
		case "deletionTimestamp":
			g.Terminating = value.Str != ""
		case "finalizers":
			g.Finalizers = hashText(value.Raw)
		case "labels", "annotations":
			for name, text := range value.ForEach {
				if field.Str == "labels" && labels != nil {
					labels[name.Str] = text.Str
				}
				if !slices.Contains(churnAnnotations, name.Str) {
					g.Content += hashMember(field.Str, name, text)
				}
			}
		case "ownerReferences":
			g.Content += hashMember("metadata", field, value)
			for _, owner := range value.ForEach {
				g.Owners, g.Controlled = append(g.Owners, hashText(owner.Get("uid").Str)), g.Controlled || owner.Get("controller").Bool()
			}
		case "managedFields":
			for _, entry := range value.ForEach {
				g.Managers = append(g.Managers, d.readTextManager(entry))
			}
		}
	}
}

func (d *Decoder) readTextManager(entry gjson.Result) (m Manager) {
	for field, value := range entry.ForEach {
		switch field.Str {
		case "manager":
			m.Name = d.intern([]byte(value.Str))
		case "subresource":
			m.Subresource = d.intern([]byte(value.Str))
		case "time":
			m.Time = max(value.Time().Unix(), 0)
		case "fieldsV1":
			m.Fields = hashText(value.Raw)
		}
	}
	return m
}
