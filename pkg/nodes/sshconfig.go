package nodes

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/kevinburke/ssh_config"
)

const systemConfig = "/etc/ssh/ssh_config"

// sshConfig answers what ssh would do for a host. It asks ssh, and reads the files itself only where there is no ssh.
type sshConfig struct {
	path string
	text []byte
	// named means that path replaces both default files. ownHome means that ssh finds path by itself.
	named, ownHome bool
	// defaults is what ssh says with no configuration. It is nil if ssh cannot be run.
	defaults func() map[string][]string
	files    []*ssh_config.Config
	// unread is why the user's file is not in files, and systemUnread why the system's is not.
	unread, systemUnread error

	mu      sync.Mutex
	answers map[destination]map[string][]string
}

// destination is what ssh would get on its command line. The user and the port may be empty.
type destination struct{ user, alias, port string }

// settings returns a keyword's values for one host, most specific first.
type settings func(keyword string) []string

func (s settings) first(keyword string) string {
	if values := s(keyword); len(values) > 0 {
		return values[0]
	}
	return ""
}

func loadSSHConfig(file, home string) (*sshConfig, error) {
	c := &sshConfig{path: cmp.Or(file, filepath.Join(home, ".ssh", "config")), named: file != "", answers: map[destination]map[string][]string{}}
	var err error
	c.text, err = os.ReadFile(c.path)
	if err != nil && (c.named || !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission)) {
		return nil, fmt.Errorf("read the SSH configuration: %w", err)
	}
	account, err := user.Current()
	c.ownHome = err == nil && account.HomeDir == home
	c.defaults = sync.OnceValue(func() map[string][]string {
		// It also fails where ssh is installed and cannot run, such as under a user ID that has no account.
		values, _ := askSSH(context.Background(), os.DevNull, destination{alias: "localhost"})
		return values
	})
	c.unread = c.parse(c.path, c.text)
	if text, err := os.ReadFile(systemConfig); err == nil && !c.named {
		c.systemUnread = c.parse(systemConfig, text)
	}
	if c.unread != nil && c.defaults() == nil {
		return nil, fmt.Errorf("%w; install ssh, which can read it, or name a simpler file", c.unread)
	}
	return c, nil
}

// The library misreads most forms of Match.
var usesMatch = regexp.MustCompile(`(?im)^\s*match[\s=]`)

func (c *sshConfig) parse(path string, text []byte) error {
	if usesMatch.Match(text) {
		return fmt.Errorf("%s: the file uses Match", path)
	}
	parsed, err := ssh_config.DecodeBytes(text)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	c.files = append(c.files, parsed)
	return nil
}

// ignored says why the system's file has no effect, or is nil.
func (c *sshConfig) ignored() error {
	if c.systemUnread != nil && c.defaults() == nil {
		return c.systemUnread
	}
	return nil
}

// lookup returns the settings for a host. It leaves out ssh's defaults, which must not override what a peer inherits.
func (c *sshConfig) lookup(ctx context.Context, to destination) (settings, error) {
	written := func(keyword string) (values []string) {
		for _, file := range c.files {
			found, _ := file.GetAll(to.alias, keyword) // It fails only for node types that its parser never makes.
			values = append(values, found...)
		}
		return values
	}
	if c.defaults() == nil {
		return written, nil
	}
	answer, err := c.ask(ctx, to)
	if errors.Is(err, errNoScratch) && c.unread == nil && c.systemUnread == nil {
		return written, nil // A full disk must not keep us from the masters.
	}
	if err != nil {
		return nil, err
	}
	return func(keyword string) []string {
		values, usual := answer[strings.ToLower(keyword)], c.defaults()[strings.ToLower(keyword)]
		isProxy := keyword == "ProxyJump" || keyword == "ProxyCommand"
		if isProxy && answer["proxyjump"] == nil && answer["proxycommand"] == nil && settings(written).first(keyword) == "none" {
			return []string{"none"} // ssh prints nothing for it.
		}
		if keyword == "HostName" {
			usual = []string{to.alias}
		}
		// ssh does not say whether a value such as Port 22 was written down, or is its default.
		if slices.EqualFunc(values, usual, strings.EqualFold) && len(written(keyword)) == 0 {
			return nil
		}
		return values
	}, nil
}

// ask remembers its answers, so that a Match exec runs once for each host.
func (c *sshConfig) ask(ctx context.Context, to destination) (answer map[string][]string, err error) {
	c.mu.Lock()
	answer = c.answers[to]
	c.mu.Unlock()
	switch {
	case answer != nil:
		return answer, nil
	case c.named:
		answer, err = askSSH(ctx, c.path, to)
	case c.ownHome:
		answer, err = askSSH(ctx, "", to)
	default:
		answer, err = c.askWithOtherHome(ctx, to)
	}
	if err != nil {
		return nil, fmt.Errorf("ssh cannot read its configuration: %w", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[to] = answer
	return answer, nil
}

var errNoScratch = errors.New("TMPDIR cannot be written to")

// askWithOtherHome joins the two default files. ssh ignores $HOME when it looks for the user's file, and with -F it skips the system's.
func (c *sshConfig) askWithOtherHome(ctx context.Context, to destination) (map[string][]string, error) {
	joined, err := os.CreateTemp("", "ssh_config")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoScratch, err)
	}
	defer os.Remove(joined.Name())
	_, err = fmt.Fprintf(joined, "%s\nMatch all\nInclude %s\n", c.text, systemConfig)
	if err = errors.Join(err, joined.Close()); err != nil {
		return nil, fmt.Errorf("%w: %w", errNoScratch, err)
	}
	answer, err := askSSH(ctx, joined.Name(), to)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), joined.Name(), c.path))
	}
	return answer, nil
}

func askSSH(ctx context.Context, file string, to destination) (map[string][]string, error) {
	args := []string{"-G", "-T"}
	for flag, value := range map[string]string{"-F": file, "-l": to.user, "-p": to.port} {
		if value != "" {
			args = append(args, flag, value)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, personTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, "ssh", append(args, "--", to.alias)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	cmd.WaitDelay = time.Second // A Match exec may leave a program running.
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	values := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		keyword, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[keyword] = append(values[keyword], value)
	}
	return values, nil
}
