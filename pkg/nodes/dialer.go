package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
)

// Options are a Dialer's settings. The zero value behaves as ssh does in batch mode.
type Options struct {
	// User, KeyFile, Jump and KnownHosts override the SSH configuration, like ssh's -l, -i and -J
	// and its UserKnownHostsFile option.
	User, KeyFile, Jump, KnownHosts string
	// ConfigFile replaces ~/.ssh/config and the system's file, like ssh's -F.
	ConfigFile string
	// HostRoot is where the node's root filesystem is mounted, for an SSH session that starts in a container.
	// It may be relative to the login directory.
	HostRoot string
	// Timeout bounds connecting, and how long a connection may stay silent. The default is 10 seconds.
	// The time that a person takes does not count, and a ProxyCommand always gets 10 seconds to start.
	Timeout time.Duration
	// ShellTimeout is how long the first command may take, with its login scripts and sudo. The default is 30 seconds.
	ShellTimeout time.Duration

	// The callbacks are optional. They are called one at a time.

	// SudoPassword is called at most once, when a node's sudo wants a password.
	SudoPassword func() (string, error)
	// Passphrase is called when a server would accept an encrypted key.
	Passphrase func(keyFile string) (string, error)
	// Answer is called when a server asks for a password or a second factor. The question is the server's text, and may have
	// several lines. The last one names the server. Unless echo is set, the answer is a secret.
	Answer func(question string, echo bool) (string, error)
	// Attach lends the user's terminal to a ProxyCommand that has printed something. It shows the title, and until screen
	// is closed it passes each key to keyboard, with no echo. keyboard is nil for an agent, which reads the terminal itself.
	// Without Attach, a ProxyCommand has no terminal.
	Attach func(title string, keyboard io.Writer) (screen io.WriteCloser, err error)
	// TrustHost decides on a host that is not in known_hosts. Without it, such a host is refused.
	TrustHost func(host, fingerprint string) bool
	// Warn is told of problems that do not stop a connection.
	Warn func(message string)
}

// Dialer connects to nodes. It is safe for concurrent use.
type Dialer struct {
	options      Options
	home         string
	config       *sshConfig
	sudoPassword func() (string, error)
	jumps        sync.Map // of *jumpHost, by route

	asking sync.Mutex // held while a callback runs, and for the fields below
	keys   map[string]ssh.Signer
	warned map[string]bool
	agents map[string]*sharedAgent
}

// NewDialer reads the SSH configuration.
func NewDialer(o Options) (*Dialer, error) {
	if o.Timeout == 0 {
		o.Timeout = 10 * time.Second
	}
	d := &Dialer{options: o, keys: map[string]ssh.Signer{}, warned: map[string]bool{}, agents: map[string]*sharedAgent{}}
	d.home, _ = os.UserHomeDir() // Without a home there are no default files, and the options may suffice.
	if o.SudoPassword != nil {
		d.sudoPassword = sync.OnceValues(func() (string, error) {
			d.asking.Lock()
			defer d.asking.Unlock()
			return o.SudoPassword()
		})
	}
	var err error
	d.config, err = loadSSHConfig(o.ConfigFile, d.home)
	return d, err
}

// Close closes the connections to the SSH agent, and to jump hosts that needed a person. Nodes are closed one by one, before it.
func (d *Dialer) Close() error {
	d.closeJumps()
	d.asking.Lock()
	defer d.asking.Unlock()
	var errs []error
	for _, conn := range d.agents {
		errs = append(errs, conn.Close())
	}
	clear(d.agents)
	return errors.Join(errs...)
}

// Connect logs in to [USER@]HOST[:PORT] and checks that it can become root.
func (d *Dialer) Connect(ctx context.Context, address string) (*Node, error) {
	t, err := d.resolve(ctx, address, nil)
	if err != nil {
		return nil, err
	}
	return d.connect(ctx, address, t)
}

// ConnectPeer logs in to a machine that is known by a name and by an address inside the cluster. Settings that the SSH
// configuration does not give for it are copied from the node like, which may be nil.
func (d *Dialer) ConnectPeer(ctx context.Context, like *Node, name, host string) (*Node, error) {
	var model *target
	if like != nil {
		if connection, ok := like.transport.(*sshTransport); ok {
			model = &connection.target
		}
	}
	// An alias is the user's own choice of how to reach the machine. Without one, the address comes
	// first: it needs no DNS, and a name may resolve to some other machine here.
	var addresses []string
	named := name != host && checkHost(name) == nil
	// Another machine's loopback address would lead to this one.
	if !isLoopback(host) || model != nil && isLoopback(model.host) {
		addresses = append(addresses, host)
	}
	if named && d.hasEntry(ctx, name) {
		addresses = []string{name}
	} else if named {
		addresses = append(addresses, name)
	}
	if len(addresses) == 0 {
		return nil, fmt.Errorf("%s is not an address that another machine can be reached at", host)
	}
	var first error
	var tried target
	for _, address := range addresses {
		t, err := d.resolve(ctx, address, model)
		if err != nil {
			return nil, err
		}
		if first != nil && d.sameAddress(ctx, tried, t) {
			break
		}
		t.otherName, tried = name, t
		node, err := d.connect(ctx, address, t)
		if !errors.Is(err, errUnreachable) {
			return node, err
		}
		first = cmp.Or(first, err)
	}
	return nil, first
}

// sameAddress reports whether a name resolves to nothing, or only to the address that has just failed. Trying such a
// name would double the wait.
func (d *Dialer) sameAddress(ctx context.Context, tried, named target) bool {
	if tried.jump != nil || named.jump != nil || tried.proxyCommand+named.proxyCommand != "" || tried.port != named.port {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, d.options.Timeout/2)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, named.host)
	return !slices.ContainsFunc(addresses, func(address string) bool { return address != tried.host })
}

func (d *Dialer) connect(ctx context.Context, address string, t target) (*Node, error) {
	t.nodeAddress = address
	connection, err := d.openTransport(ctx, t)
	if err != nil {
		return nil, err
	}
	node := &Node{address: address, root: d.options.HostRoot, transport: connection, wrap: true}
	if err := node.becomeRoot(ctx, d.sudoPassword, d.options.ShellTimeout); err != nil {
		_ = node.Close()
		return nil, err
	}
	return node, nil
}

// warn passes on each message once. The caller holds d.asking.
func (d *Dialer) warn(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if d.options.Warn != nil && !d.warned[message] {
		d.warned[message] = true
		d.options.Warn(message)
	}
}
