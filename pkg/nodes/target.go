package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// target is everything needed to log in to one machine.
type target struct {
	user, host, port string
	nodeAddress      string // Node.Address, or "" for a jump host
	keyAlias         string // HostKeyAlias
	otherName        string // another name that known_hosts may list it under
	keyFiles         []string
	certFiles        []string
	onlyKeyFiles     bool
	agent            string
	knownHosts       []string // new hosts are added to the first
	strict           string   // StrictHostKeyChecking
	jump             *target
	proxyCommand     string
	connectTimeout   time.Duration // only a ProxyCommand's start goes by it
	controlPath      string
	methods          []string
	prompts          int // how often a password may be asked for
}

func (t target) hostPort() string { return net.JoinHostPort(t.host, t.port) }

// CheckAddress reports whether address has the form [USER@]HOST[:PORT].
func CheckAddress(address string) error {
	_, _, _, err := splitAddress(address)
	return err
}

func splitAddress(address string) (login, host, port string, err error) {
	host = strings.TrimPrefix(address, "ssh://")
	if at := strings.LastIndex(host, "@"); at >= 0 {
		login, host = host[:at], host[at+1:]
	}
	if h, p, err := net.SplitHostPort(host); err == nil {
		if number, err := strconv.ParseUint(p, 10, 16); err != nil || number == 0 {
			return "", "", "", fmt.Errorf("%q is not [USER@]HOST[:PORT]: the port must be a number from 1 to 65535", address)
		}
		host, port = h, p
	} else if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		host = host[1 : len(host)-1]
	}
	if err := checkHost(host); err != nil {
		return "", "", "", fmt.Errorf("%q is not [USER@]HOST[:PORT]: %w", address, err)
	}
	return login, host, port, nil
}

// checkHost accepts only names that have no special meaning in a ProxyCommand, since discovered ones come from nodes and backups.
func checkHost(host string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if ip, err := netip.ParseAddr(host); err == nil && strings.Trim(ip.Zone(), allowed) == "" {
		return nil
	}
	if host == "" || host[0] == '-' || strings.Trim(host, allowed) != "" {
		return errors.New("the host must be a name or an IP address")
	}
	return nil
}

// hasEntry reports whether the SSH configuration says where a name leads.
func (d *Dialer) hasEntry(ctx context.Context, name string) bool {
	s, err := d.config.lookup(ctx, destination{user: d.options.User, alias: name})
	return err == nil && s.first("HostName") != ""
}

func (d *Dialer) resolve(ctx context.Context, address string, like *target) (target, error) {
	if err := d.config.ignored(); err != nil {
		d.asking.Lock()
		d.warn("ignoring the system's SSH configuration, which needs ssh installed: %v", err)
		d.asking.Unlock()
	}
	return d.resolveHop(ctx, address, like, d.options.User, d.options.Jump, 0)
}

func (d *Dialer) resolveHop(ctx context.Context, address string, like *target, login, jump string, hops int) (target, error) {
	if hops > 8 {
		return target{}, fmt.Errorf("the jump hosts of %s form a loop; check ProxyJump in the SSH configuration", address)
	}
	givenLogin, alias, port, err := splitAddress(address)
	if err != nil {
		return target{}, err
	}
	s, err := d.config.lookup(ctx, destination{cmp.Or(givenLogin, login), alias, port})
	if err != nil {
		return target{}, err
	}
	if like == nil || s.first("HostName") != "" {
		// A host with an entry of its own takes only the SSH user and keys from its peer.
		like = &target{user: cmp.Or(like, &target{}).user, keyFiles: cmp.Or(like, &target{}).keyFiles}
	}
	t := target{
		user:         cmp.Or(givenLogin, login, s.first("User"), like.user, localUser()),
		host:         cmp.Or(strings.ReplaceAll(s.first("HostName"), "%h", alias), alias),
		port:         cmp.Or(port, s.first("Port"), like.port, "22"),
		keyAlias:     s.first("HostKeyAlias"),
		onlyKeyFiles: strings.EqualFold(s.first("IdentitiesOnly"), "yes") || like.onlyKeyFiles,
		strict:       strings.ToLower(cmp.Or(s.first("StrictHostKeyChecking"), like.strict)),
		methods:      loginMethods(s),
		prompts:      passwordPrompts(s),
	}
	seconds, _ := strconv.Atoi(s.first("ConnectTimeout")) // It may be "none".
	t.connectTimeout = cmp.Or(time.Duration(seconds)*time.Second, like.connectTimeout)
	tokens := strings.NewReplacer("%%", "%", "%d", d.home, "%h", t.host, "%n", alias, "%p", t.port, "%r", t.user, "%u", localUser())
	paths := func(values ...string) (expanded []string) {
		for _, value := range values {
			if rest, ok := strings.CutPrefix(value, "~/"); ok {
				value = filepath.Join("%d", rest)
			}
			expanded = append(expanded, tokens.Replace(os.ExpandEnv(value)))
		}
		return expanded
	}

	if s.first("ControlPath") != "" {
		// The path usually holds the user and the port, which a peer may have inherited.
		exact, err := d.config.lookup(ctx, destination{t.user, alias, t.port})
		if err != nil {
			return target{}, err
		}
		if path := exact.first("ControlPath"); path != "" && path != "none" {
			t.controlPath = paths(path)[0]
		}
	}
	t.certFiles = slices.Concat(paths(s("CertificateFile")...), like.certFiles)
	t.keyFiles = slices.Concat(paths(s("IdentityFile")...), like.keyFiles)
	if d.options.KeyFile != "" {
		t.keyFiles = slices.Insert(t.keyFiles, 0, d.options.KeyFile)
	} else if len(t.keyFiles) == 0 {
		t.keyFiles = paths("~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa")
	}
	switch socket := s.first("IdentityAgent"); socket {
	case "", "SSH_AUTH_SOCK":
		t.agent = cmp.Or(like.agent, os.Getenv("SSH_AUTH_SOCK"))
	case "none":
	default:
		t.agent = paths(socket)[0]
	}
	list := func(value string) []string {
		if value == "none" {
			return []string{os.DevNull}
		}
		// The parser has removed the quotes, so check the disk to tell one path with spaces from several paths.
		if _, err := os.Stat(paths(value)[0]); err == nil {
			return paths(value)
		}
		return paths(strings.Fields(value)...)
	}
	t.knownHosts = slices.Concat(
		list(cmp.Or(s.first("UserKnownHostsFile"), "~/.ssh/known_hosts")),
		list(cmp.Or(s.first("GlobalKnownHostsFile"), "/etc/ssh/ssh_known_hosts")),
		like.knownHosts)
	if d.options.KnownHosts != "" {
		t.knownHosts = []string{d.options.KnownHosts}
	}

	switch jump, command := cmp.Or(jump, s.first("ProxyJump")), s.first("ProxyCommand"); {
	case jump == "none" || jump == "" && command == "none":
	case jump != "":
		earlier, last := "", jump
		if comma := strings.LastIndex(jump, ","); comma >= 0 {
			earlier, last = jump[:comma], jump[comma+1:]
		}
		hop, err := d.resolveHop(ctx, strings.TrimSpace(last), nil, "", earlier, hops+1)
		if err != nil {
			return target{}, err
		}
		t.jump = &hop
	case command != "" && strings.EqualFold(s.first("ProxyUseFdpass"), "yes"):
		return target{}, fmt.Errorf("the SSH configuration of %s has ProxyUseFdpass, which is not supported; use a ProxyCommand that passes the data on", alias)
	case command != "":
		t.proxyCommand = strings.ReplaceAll(command, "%n", alias)
	default:
		t.jump = like.jump
		// A ProxyCommand without %h always reaches the same machine, so a peer cannot inherit it.
		if strings.Contains(like.proxyCommand, "%h") {
			t.proxyCommand = like.proxyCommand
		}
	}
	return t, nil
}

func localUser() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return os.Getenv("USER")
}
