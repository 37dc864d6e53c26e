package nodes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kevinburke/ssh_config"
)

// sshConfig answers what ssh would do for a host.
type sshConfig struct {
	files []*ssh_config.Config
	// If askSSH is set, "ssh -G" reads the configuration instead: the given file, or its default files.
	askSSH bool
	file   string
}

// settings returns a keyword's values for one host, most specific first.
type settings func(keyword string) []string

func (s settings) first(keyword string) string {
	if values := s(keyword); len(values) > 0 {
		return values[0]
	}
	return ""
}

// The library misreads most forms of Match, and Include with quotes or another $HOME. Nor can it tell whether
// ProxyCommand or ProxyJump came first. If ssh is not installed, the library still reads a file without Match.
var (
	betterReadBySSH = regexp.MustCompile(`(?im)^\s*(match|include|proxycommand)[\s=]`)
	onlyReadBySSH   = regexp.MustCompile(`(?im)^\s*match[\s=]`)
)

func loadSSHConfig(file, home string) (*sshConfig, error) {
	path := cmp.Or(file, filepath.Join(home, ".ssh", "config"))
	text, err := os.ReadFile(path)
	if err != nil && (file != "" || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)) {
		return nil, fmt.Errorf("read the SSH configuration: %w", err)
	}
	_, err = exec.LookPath("ssh")
	hasSSH := err == nil
	viaSSH := &sshConfig{askSSH: true, file: path}
	// Without -F, ssh reads the system's file too, but it ignores $HOME when it looks for the user's file.
	if account, err := user.Current(); file == "" && err == nil && account.HomeDir == home {
		viaSSH.file = ""
	}
	if hasSSH && betterReadBySSH.Match(text) {
		return viaSSH, nil
	}
	parsed, err := ssh_config.DecodeBytes(text)
	if onlyReadBySSH.Match(text) {
		err = errors.New("the file uses Match")
	}
	if err != nil && hasSSH {
		return viaSSH, nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; install ssh, which can read it, or name a simpler file", path, err)
	}
	config := &sshConfig{files: []*ssh_config.Config{parsed}}
	if file == "" {
		// It may be missing, and distributions use Match there for cipher policy, which does not concern us.
		text, _ := os.ReadFile("/etc/ssh/ssh_config")
		if system, err := ssh_config.DecodeBytes(text); err == nil {
			config.files = append(config.files, system)
		}
	}
	return config, nil
}

// lookup returns the settings for a host. login is the SSH user, if the caller has chosen one.
func (c *sshConfig) lookup(ctx context.Context, login, alias string) (settings, error) {
	if !c.askSSH {
		return func(keyword string) (values []string) {
			for _, file := range c.files {
				found, _ := file.GetAll(alias, keyword) // It fails only for node types that its parser never makes.
				values = append(values, found...)
			}
			return values
		}, nil
	}
	values, err := askSSH(ctx, c.file, login, alias)
	if err != nil {
		return nil, err
	}
	// ssh prints its defaults too. They must not override the settings that a peer inherits.
	defaults, err := askSSH(ctx, os.DevNull, login, alias)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(values, func(keyword string, value []string) bool { return slices.Equal(value, defaults[keyword]) })
	return func(keyword string) []string { return values[strings.ToLower(keyword)] }, nil
}

func askSSH(ctx context.Context, file, login, alias string) (map[string][]string, error) {
	args := []string{"-G"}
	if file != "" {
		args = append(args, "-F", file)
	}
	if login != "" {
		args = append(args, "-l", login)
	}
	cmd := exec.CommandContext(ctx, "ssh", append(args, "--", alias)...)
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
	return values, nil
}
