package main

import (
	"bytes"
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
)

const (
	maxConfigSize  = 1 << 20
	maxConfigLines = 1000
)

type configEntry struct {
	line   int
	values []string
}

// configFile is the value of --config.
type configFile struct {
	path    string
	entries map[string]configEntry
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
	entries, err := parseConfig(text)
	if err != nil {
		return configFile{}, fmt.Errorf("%s, %w", path, err)
	}
	return configFile{path, entries}, nil
}

// parseConfig reads a mapping from flags' names to their values. Values are taken as they are
// written, so a user named "no" or "007" stays that. Every error starts with its line.
func parseConfig(text []byte) (map[string]configEntry, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, fmt.Errorf("line 1: %w", err)
	}
	roots, err := parseYAML(text)
	if err != nil {
		return nil, withLine(text, err)
	}
	entries, known := map[string]configEntry{}, knownSettings()
	for _, root := range roots {
		if root.Kind != yaml.MappingNode && root.Tag != "!!null" {
			return nil, fmt.Errorf("line %d: expected lines of the form FLAG: VALUE", root.Line)
		}
		for i := 0; i+1 < len(root.Content); i += 2 {
			key := root.Content[i]
			s, isKnown := known[key.Value]
			if !isKnown || s.name() == flagConfig {
				return nil, fmt.Errorf("line %d: %s: there is no such setting; the keys are the flags' names, without the leading dashes", key.Line, key.Value)
			}
			if earlier, repeated := entries[s.name()]; repeated {
				return nil, fmt.Errorf("line %d: %s: this key is already set on line %d", key.Line, key.Value, earlier.line)
			}
			values, err := configValues(root.Content[i+1])
			if err != nil {
				return nil, fmt.Errorf("line %d: %s: %w", key.Line, key.Value, err)
			}
			if len(values) > 0 {
				entries[s.name()] = configEntry{key.Line, values}
			}
		}
	}
	return entries, nil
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
