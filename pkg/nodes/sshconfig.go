package nodes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/kevinburke/ssh_config"
)

// sshConfig answers what ssh would do for a host.
type sshConfig struct {
	files []*ssh_config.Config
	// The library knows only some Match criteria. For a file that uses others, ssh itself is asked.
	askSSH []string
}

// settings returns a keyword's values for one host, most specific first.
type settings func(keyword string) []string

func (s settings) first(keyword string) string {
	if values := s(keyword); len(values) > 0 {
		return values[0]
	}
	return ""
}

func loadSSHConfig(file, home string) (*sshConfig, error) {
	const system = "/etc/ssh/ssh_config"
	paths, askSSH := []string{filepath.Join(home, ".ssh", "config"), system}, []string{"-G"}
	if file != "" {
		paths, askSSH = []string{file}, []string{"-G", "-F", file}
	}
	config := new(sshConfig)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if file == "" && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("read the SSH configuration: %w", err)
		}
		parsed, err := ssh_config.DecodeBytes(text)
		if err == nil {
			config.files = append(config.files, parsed)
			continue
		}
		if path == system {
			continue // Distributions use Match there for cipher policy, which does not concern us.
		}
		if _, missing := exec.LookPath("ssh"); missing != nil {
			return nil, fmt.Errorf("%s: %w; install ssh, which can read it, or name a simpler file", path, err)
		}
		return &sshConfig{askSSH: askSSH}, nil
	}
	return config, nil
}

func (c *sshConfig) lookup(ctx context.Context, alias string) (settings, error) {
	if c.askSSH == nil {
		return func(keyword string) (values []string) {
			for _, file := range c.files {
				found, _ := file.GetAll(alias, keyword) // It fails only for node types that its parser never makes.
				values = append(values, found...)
			}
			return values
		}, nil
	}
	cmd := exec.CommandContext(ctx, "ssh", append(c.askSSH[:len(c.askSSH):len(c.askSSH)], "--", alias)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("ssh cannot read its configuration: %w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	values := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[keyword] = append(values[keyword], value)
	}
	// ssh prints its defaults too, and they must not hide what a peer inherits.
	for keyword, standard := range map[string]string{"hostname": alias, "port": "22", "user": localUser()} {
		if len(values[keyword]) == 1 && values[keyword][0] == standard {
			delete(values, keyword)
		}
	}
	return func(keyword string) []string { return values[strings.ToLower(keyword)] }, nil
}
