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

	"github.com/etcd-restore/etcd-restore/internal/launch"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// JoinOf returns the members that a new one joins.
func JoinOf(members []snapshot.Member) (launch.Join, error) {
	var peers []string
	for _, member := range members {
		if strings.ContainsAny(member.Name, ",=") {
			return "", fmt.Errorf("the member's name %q cannot be written in --initial-cluster", member.Name)
		}
		for _, url := range member.PeerURLs {
			peers = append(peers, member.Name+"="+url)
		}
	}
	return launch.Join(strings.Join(peers, ",")), nil
}

// Joining returns an etcd manifest that joins a cluster (invariant 5). It fails rather than change any other flag.
func Joining(pod staticpods.Manifest, join launch.Join) (staticpods.Manifest, error) {
	if file := pod.Flags()[launch.ConfigFlag]; file != "" {
		return pod, fmt.Errorf("%s takes its settings from %s, so the manifest cannot make etcd join a cluster", pod.File, file)
	}
	// In a pod's command, $$ stands for a plain $.
	text, err := withJoin(pod.Text(), launch.Join(strings.ReplaceAll(string(join), "$", "$$")))
	if err != nil {
		return pod, fmt.Errorf("%s: %w", pod.File, err)
	}
	edited, err := pod.WithText(text)
	if err != nil || edited.Unresolved() != nil || !maps.Equal(edited.Flags(), join.Applied(pod.Flags())) {
		return pod, fmt.Errorf("%s cannot be edited to join a cluster without changing something else; write each etcd flag as a separate item of the container's command", pod.File)
	}
	return edited, nil
}

func withJoin(text []byte, join launch.Join) (edited []byte, err error) {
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
		return slices.ContainsFunc(launch.JoinFlags, func(flag string) bool { return launch.VariableOf(flag) == child(variable, "name").Value })
	})
	if err := editCommand(child(container, "command"), child(container, "args"), join); err != nil {
		return nil, err
	}
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent() // as kubeadm writes lists
	err = errors.Join(encoder.Encode(&document), encoder.Close())
	return out.Bytes(), err
}

func editCommand(command, args *yaml.Node, join launch.Join) (err error) {
	items := slices.Concat(command.Content, args.Content)
	var words []string
	for _, item := range items {
		words = append(words, item.Value)
	}
	if at := launch.ScriptAt(words); at >= 0 {
		items[at].Value, err = join.Script(words[at])
		return err
	}
	last := command
	for _, list := range []*yaml.Node{command, args} {
		if len(list.Content) > 0 {
			list.Content, last = launch.WithoutJoinFlags(list.Content, func(item *yaml.Node) string { return item.Value }), list
		}
	}
	for _, flag := range join.Flags() {
		last.Content = append(last.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: flag})
	}
	return nil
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
