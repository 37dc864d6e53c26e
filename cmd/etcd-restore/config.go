package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/etcd-restore/etcd-restore/internal/backup"
)

const (
	maxConfigSize  = 1 << 20
	maxConfigLines = 1000
)

type configEntry struct {
	line   int
	values []string
}

type configEntries map[string]configEntry

const profilesKey = "profiles"

// configFile is the value of --config.
type configFile struct {
	path string
	// entries are those at the top, which every profile shares.
	entries  configEntries
	profiles map[string]configEntries
}

func readConfig(path string) (configFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return configFile{}, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize+1))
	if err != nil {
		return configFile{}, err
	}
	if len(text) > maxConfigSize || bytes.Count(text, []byte("\n")) > maxConfigLines {
		return configFile{}, fmt.Errorf("%s is over 1 MiB or 1,000 lines, so it is not a configuration file", path)
	}
	config, err := parseConfig(text)
	if err != nil {
		return configFile{}, fmt.Errorf("%s, %w", path, err)
	}
	config.path = path
	return config, nil
}

// parseConfig reads a mapping from flags' names to their values. Values are taken as they are
// written, so a user named "no" or "007" stays that. Every error starts with its line.
func parseConfig(text []byte) (configFile, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return configFile{}, fmt.Errorf("line 1: %w", err)
	}
	roots, err := parseYAML(text)
	if err != nil {
		return configFile{}, withLine(text, err)
	}
	config, known := configFile{entries: configEntries{}, profiles: map[string]configEntries{}}, knownSettings()
	for _, root := range roots {
		err := eachPair(root, "FLAG: VALUE", func(key, value *yaml.Node) error {
			if key.Value == profilesKey {
				return config.addProfiles(value, known)
			}
			return config.entries.add(key, value, known)
		})
		if err != nil {
			return configFile{}, err
		}
	}
	return config, nil
}

// eachPair takes nothing at all for an empty mapping.
func eachPair(node *yaml.Node, form string, visit func(key, value *yaml.Node) error) error {
	node = cmp.Or(node.Alias, node)
	if node.Kind != yaml.MappingNode && node.Tag != "!!null" {
		return fmt.Errorf("line %d: expected lines of the form %s", node.Line, form)
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if err := visit(node.Content[i], node.Content[i+1]); err != nil {
			return err
		}
	}
	return nil
}

func (c configFile) addProfiles(node *yaml.Node, known map[string]*setting) error {
	return eachPair(node, "PROFILE: with that profile's flags indented below it", func(name, flags *yaml.Node) error {
		if err := backup.CheckName(name.Value); err != nil {
			return fmt.Errorf("line %d: %w", name.Line, err)
		}
		if _, repeated := c.profiles[name.Value]; repeated {
			return fmt.Errorf("line %d: %s: there is already a profile of this name", name.Line, name.Value)
		}
		c.profiles[name.Value] = configEntries{}
		return eachPair(flags, "FLAG: VALUE, indented below the profile's name", func(key, value *yaml.Node) error { return c.profiles[name.Value].add(key, value, known) })
	})
}

func (entries configEntries) add(key, value *yaml.Node, known map[string]*setting) error {
	s, isKnown := known[key.Value]
	switch {
	case key.Value == flagProfile:
		return fmt.Errorf("line %d: profile: a file cannot choose a profile, since a command must not change a cluster that nobody named; profiles are defined under the key profiles", key.Line)
	case !isKnown || s.name() == flagConfig:
		return fmt.Errorf("line %d: %s: there is no such setting; the keys are the flags' names, without the leading dashes", key.Line, key.Value)
	}
	if earlier, repeated := entries[s.name()]; repeated {
		return fmt.Errorf("line %d: %s: this key is already set on line %d", key.Line, key.Value, earlier.line)
	}
	values, err := configValues(value)
	if err != nil {
		return fmt.Errorf("line %d: %s: %w", key.Line, key.Value, err)
	}
	if len(values) > 0 {
		entries[s.name()] = configEntry{key.Line, values}
	}
	return nil
}

func configValues(node *yaml.Node) ([]string, error) {
	if node.Alias != nil {
		node = node.Alias
	}
	items := []*yaml.Node{node}
	if node.Kind == yaml.SequenceNode {
		items = node.Content
	}
	var values []string
	for _, item := range items {
		if item.Alias != nil {
			item = item.Alias
		}
		if item.Kind != yaml.ScalarNode || item.Tag == "!!null" || strings.Contains(item.Value, valueSeparator) {
			return nil, errors.New("expected a value, or a list of values")
		}
		value := strings.TrimRight(item.Value, "\n")
		// No shell has seen the file.
		if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(value, "~/") {
			value = filepath.Join(home, value[2:])
		}
		values = append(values, value)
	}
	return values, nil
}

func parseYAML(text []byte) (roots []*yaml.Node, err error) {
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, err
		}
		roots = append(roots, document.Content[0])
	}
}

var parsersPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)

// withLine names the line after the longest beginning that parses. The parser's own number is often missing or one short.
func withLine(text []byte, err error) error {
	line, good, end := 0, 0, 0
	for content := range bytes.Lines(text) {
		line, end = line+1, end+len(content)
		if _, err := parseYAML(text[:end]); err == nil {
			good = line
		}
	}
	return fmt.Errorf("line %d: %s", good+1, parsersPrefix.ReplaceAllString(err.Error(), ""))
}
