package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// joinFlags say how a member with no data finds its cluster. etcd refuses to start with two ways.
var joinFlags = []string{"initial-cluster", "initial-cluster-state", "discovery", "discovery-srv", "discovery-srv-name"}

// Joining returns an etcd manifest that joins these members (invariant 5). It fails rather than change any other flag.
func Joining(pod staticpods.Manifest, members []snapshot.Member) (staticpods.Manifest, error) {
	var peers []string
	for _, member := range members {
		if strings.ContainsAny(member.Name, ",=") {
			return pod, fmt.Errorf("the member's name %q cannot be written in --initial-cluster", member.Name)
		}
		for _, url := range member.PeerURLs {
			peers = append(peers, member.Name+"="+url)
		}
	}
	want := pod.Flags()
	maps.DeleteFunc(want, func(name, _ string) bool { return slices.Contains(joinFlags, name) })
	want["initial-cluster"], want["initial-cluster-state"] = strings.Join(peers, ","), "existing"
	// In a pod's command, $$ stands for a plain $.
	text, err := withFlags(pod.Text(), "--initial-cluster="+strings.ReplaceAll(want["initial-cluster"], "$", "$$"), "--initial-cluster-state=existing")
	if err != nil {
		return pod, fmt.Errorf("%s: %w", pod.File, err)
	}
	edited, err := staticpods.Parse(pod.File, text)
	if err != nil || !maps.Equal(edited.Flags(), want) {
		return pod, fmt.Errorf("%s cannot be edited to join a cluster without changing something else; write each etcd flag as a separate item of the container's command", pod.File)
	}
	return edited, nil
}

func withFlags(text []byte, flags ...string) (edited []byte, err error) {
	if json.Valid(text) {
		if text, err = kubeyaml.JSONToYAML(text); err != nil {
			return nil, err
		}
	}
	var document yaml.Node
	if err := yaml.Unmarshal(text, &document); err != nil || len(document.Content) == 0 {
		return nil, errors.Join(errors.New("the manifest is not YAML"), err)
	}
	root := document.Content[0]
	root.Style = 0 // The kubelet parses any file that starts with a brace as JSON.
	containers := child(child(root, "spec"), "containers").Content
	if len(containers) == 0 {
		return nil, errors.New("the manifest has no container")
	}
	container := containers[max(slices.IndexFunc(containers, func(c *yaml.Node) bool { return child(c, "name").Value == "etcd" }), 0)]
	env := child(container, "env")
	env.Content = slices.DeleteFunc(env.Content, func(variable *yaml.Node) bool {
		name, isFlag := strings.CutPrefix(child(variable, "name").Value, "ETCD_")
		return isFlag && slices.Contains(joinFlags, strings.ReplaceAll(strings.ToLower(name), "_", "-"))
	})
	words := child(container, "command")
	dropJoinFlags(words)
	if args := child(container, "args"); len(args.Content) > 0 {
		dropJoinFlags(args)
		words = args
	}
	// A shell would take the flags as its own arguments, and etcd would never see them.
	if slices.ContainsFunc(slices.Concat(child(container, "command").Content, words.Content), func(word *yaml.Node) bool { return word.Value == "-c" || word.Value == "-ec" }) {
		return nil, errors.New("the manifest starts etcd through a shell, so etcd's flags cannot be changed")
	}
	for _, flag := range flags {
		words.Content = append(words.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: flag})
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent() // as kubeadm writes lists
	err = errors.Join(encoder.Encode(&document), encoder.Close())
	return out.Bytes(), err
}

func dropJoinFlags(words *yaml.Node) {
	for i := 0; i < len(words.Content); {
		word := words.Content[i].Value
		name, _, joined := strings.Cut(strings.TrimLeft(word, "-"), "=")
		switch {
		case !strings.HasPrefix(word, "-") || !slices.Contains(joinFlags, name):
			i++
		case joined:
			words.Content = slices.Delete(words.Content, i, i+1)
		default:
			words.Content = slices.Delete(words.Content, i, min(i+2, len(words.Content)))
		}
	}
}

// child returns a mapping's value, or an empty node that belongs to no document.
func child(mapping *yaml.Node, name string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	return new(yaml.Node)
}
