package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/crypto/ssh"
)

// Login is how a node treats SSH users. Any user name may log in with the
// operator's key. To id and sudo, all but root are ordinary users.
type Login struct {
	NoForwarding bool   // reject tunnels as prohibited
	MaxSessions  int    // open at once on one connection; 10 if unset, as in OpenSSH
	Noise        string // printed on stdout before each command
	SudoPassword string // none is asked for if unset
	NoSudo       bool   // the user is not in the sudoers file
}

// SetLogin applies to sessions and tunnels opened from now on.
func (n *Node) SetLogin(l Login) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.login = l
}

// StopSSH drops the node's connections and refuses new ones. Commands keep running.
func (n *Node) StopSSH() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopSSH()
}

// StartSSH undoes StopSSH.
func (n *Node) StartSSH() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.processes == nil {
		return errPoweredOff
	}
	return n.startSSH()
}

func (n *Node) stopSSH() {
	if n.sshd != nil {
		n.sshd.stop()
		n.sshd = nil
	}
}

func (n *Node) startSSH() error {
	if n.sshd != nil {
		return nil
	}
	l, err := listen(n.SSHAddress())
	if err != nil {
		return err
	}
	processes := n.processes
	n.sshd = startTask(func(ctx context.Context) {
		serve(ctx, l, func(conn net.Conn) { n.serveSSH(ctx, conn, processes) })
	})
	return nil
}

func (n *Node) serveSSH(ctx context.Context, tcp net.Conn, processes *processGroup) {
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), n.sandbox.userKey.PublicKey().Marshal()) {
			return nil, errors.New("not the operator's key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(n.hostKey)
	conn, channels, requests, err := ssh.NewServerConn(tcp, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests) // answers keepalives with a failure, as OpenSSH does
	var sessions atomic.Int64
	for channel := range channels {
		n.mu.Lock()
		login := n.login
		n.mu.Unlock()
		switch kind := channel.ChannelType(); {
		case kind == "direct-tcpip" && login.NoForwarding:
			_ = channel.Reject(ssh.Prohibited, "open failed")
		case kind == "direct-tcpip":
			go n.forward(channel)
		case kind != "session":
			_ = channel.Reject(ssh.UnknownChannelType, "unknown channel type")
		case sessions.Load() >= int64(cmp.Or(login.MaxSessions, 10)):
			_ = channel.Reject(ssh.ConnectionFailed, "open failed")
		default:
			sessions.Add(1)
			s := &session{node: n, conn: conn, login: login, processes: processes}
			go s.serve(ctx, channel, func() { sessions.Add(-1) })
		}
	}
}

// forward reaches only the sandbox's own ports. Others on this machine, such
// as 2379 and 6443, may belong to a real cluster.
func (n *Node) forward(request ssh.NewChannel) {
	var to struct {
		Host     string
		Port     uint32
		FromHost string
		FromPort uint32
	}
	if err := ssh.Unmarshal(request.ExtraData(), &to); err != nil {
		_ = request.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	if to.Host == "localhost" {
		to.Host = n.sandbox.ip
	}
	isOurs := to.Host == n.sandbox.ip || slices.ContainsFunc(n.sandbox.machines, func(other *Node) bool { return other.IP == to.Host })
	if !isOurs || !n.sandbox.ports.has(int(to.Port)) {
		_ = request.Reject(ssh.ConnectionFailed, "No route to host")
		return
	}
	target, err := net.Dial("tcp", net.JoinHostPort(to.Host, strconv.Itoa(int(to.Port))))
	if err != nil {
		_ = request.Reject(ssh.ConnectionFailed, "Connection refused")
		return
	}
	channel, requests, err := request.Accept()
	if err != nil {
		_ = target.Close()
		return
	}
	go ssh.DiscardRequests(requests)
	splice(channel, target)
}
