package sandbox

import (
	"fmt"
	"net"
	"path/filepath"
	"strconv"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/crypto/ssh"
)

// Node is one master.
type Node struct {
	Name  string // of the Node object, the etcd member and the SSH alias
	Dir   string // its root folder, and the login directory
	IP    string
	Ports Ports

	sandbox *Sandbox
	hostKey ssh.Signer
	etcd    *clientv3.Client
	peer    *apiClient // for etcd's peer port

	mu           sync.Mutex
	processes    *processGroup // nil while the power is off
	socket       net.Listener  // where the shims ask
	sshd         *task         // nil while it is off
	kubelet      *task         // nil while it is stopped
	refuses      bool
	restarts     int // of the kubelet, by systemctl
	login        Login
	runtime      RuntimeState
	faults       map[string]Fault
	containers   []*container
	unit         etcdUnit
	foundingArgs []string // for etcd, until the cluster has formed
}

func newNode(s *Sandbox, i int) (*Node, error) {
	name, ip, ports := fmt.Sprintf("master-%d", i), s.ip, s.ports.node(i)
	if s.options.Spares > 0 {
		ip, ports = fmt.Sprintf("127.0.1.%d", 10+i), s.ports.node(0)
	}
	if i >= s.options.Masters {
		name = fmt.Sprintf("spare-%d", i-s.options.Masters)
	}
	hostKey, _, err := newSSHKey()
	return &Node{
		Name:    name,
		Dir:     filepath.Join(s.Dir, name),
		IP:      ip,
		Ports:   ports,
		sandbox: s,
		hostKey: hostKey,
		login:   s.options.Login,
		faults:  map[string]Fault{},
	}, err
}

// Path returns where an absolute path on the node is on this machine.
func (n *Node) Path(onNode string) string { return filepath.Join(n.Dir, filepath.Clean("/"+onNode)) }

func (n *Node) address(port int) string { return net.JoinHostPort(n.IP, strconv.Itoa(port)) }

// SSHAddress is the host and port of the node's SSH server.
func (n *Node) SSHAddress() string { return n.address(n.Ports.SSH) }

// ClientURL is where the node's etcd member serves clients.
func (n *Node) ClientURL() string { return "https://" + n.address(n.Ports.EtcdClient) }

// PeerURL is where the node's etcd member serves its peers.
func (n *Node) PeerURL() string { return "https://" + n.address(n.Ports.EtcdPeer) }

// Boot turns the node on: its runtime, kubelet and SSH server start.
func (n *Node) Boot() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.processes != nil {
		return fmt.Errorf("%s is already on", n.Name)
	}
	socket, err := net.Listen("unix", n.Path(socketPath))
	if err != nil {
		return err
	}
	if n.processes, err = newProcessGroup(); err != nil {
		_ = socket.Close()
		return err
	}
	n.socket, n.runtime = socket, RuntimeUp
	go n.serveShims(socket)
	n.bootUnit()
	n.startKubelet()
	return n.startSSH()
}

// PowerOff kills the node's containers and commands at once and drops its
// connections. Unlike a real power cut, it loses no write that was not synced.
func (n *Node) PowerOff() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.processes == nil {
		return
	}
	n.stopSSH()
	n.stopKubelet()
	n.refuses = false
	_ = n.socket.Close()
	n.processes.kill()
	n.processes = nil
	for _, c := range n.containers {
		c.stop()
	}
}
