package staticpods

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	yamlnode "go.yaml.in/yaml/v3"
)

// WithAnnotation returns the manifest with one annotation set. Comments and unknown fields stay,
// and it fails rather than change any other value.
func (m Manifest) WithAnnotation(key, value string) (Manifest, error) {
	want, err := parseObject(m.text)
	if err != nil {
		return Manifest{}, err
	}
	child(child(want, "metadata"), "annotations")[key] = value
	var text []byte
	if !json.Valid(m.text) {
		text, err = annotateYAML(m.text, key, value)
	}
	// The kubelet parses any file that starts with a brace as JSON.
	if err == nil && (text == nil || text[0] == '{') {
		text, err = json.MarshalIndent(want, "", "  ")
	}
	if err != nil {
		return Manifest{}, fmt.Errorf("%s: %w", m.File, err)
	}
	if got, err := parseObject(text); err != nil || !reflect.DeepEqual(got, want) {
		return Manifest{}, fmt.Errorf("%s cannot be annotated without changing something else; remove the YAML anchors from its metadata", m.File)
	}
	return m.WithText(text)
}

// parseObject returns a manifest as the kubelet's parser sees it.
func parseObject(text []byte) (object map[string]any, err error) {
	if text, err = toJSON(text); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	err = decoder.Decode(&object)
	if err == nil && object == nil {
		err = errors.New("the manifest is empty")
	}
	return object, err
}

func child(parent map[string]any, key string) map[string]any {
	found, ok := parent[key].(map[string]any)
	if !ok {
		found = map[string]any{}
		parent[key] = found
	}
	return found
}

func annotateYAML(text []byte, key, value string) ([]byte, error) {
	var document yamlnode.Node
	if err := yamlnode.Unmarshal(text, &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return nil, errors.New("the manifest is empty")
	}
	node := document.Content[0]
	for _, name := range []string{"metadata", "annotations", key} {
		node = field(node, name)
	}
	*node = yamlnode.Node{Kind: yamlnode.ScalarNode, Tag: "!!str", Style: yamlnode.DoubleQuotedStyle, Value: value, LineComment: node.LineComment}
	var out bytes.Buffer
	encoder := yamlnode.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent() // as kubeadm writes lists
	if err := errors.Join(encoder.Encode(&document), encoder.Close()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// field returns a mapping's value, adding it if need be.
func field(mapping *yamlnode.Node, name string) *yamlnode.Node {
	if mapping.Kind != yamlnode.MappingNode {
		*mapping = yamlnode.Node{Kind: yamlnode.MappingNode, HeadComment: mapping.LineComment}
	}
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	key, value := new(yamlnode.Node), new(yamlnode.Node)
	if key.Encode(name) != nil { // Encode quotes a name that would pass for a number or a boolean.
		key.SetString(name)
	}
	mapping.Content = append(mapping.Content, key, value)
	return value
}
