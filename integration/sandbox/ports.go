package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
	"time"
)

// Blocks lie below the ephemeral range of Linux and macOS, so no outgoing
// connection takes a port while its container is down.
const (
	firstPort    = 20000
	blocks       = 300
	maxMasters   = 5
	portsPerNode = 5
	blockSize    = 2 + maxMasters*portsPerNode
)

// Ports are the TCP ports of one node.
type Ports struct {
	SSH, EtcdClient, EtcdPeer, EtcdMetrics, API int
}

// portBlock is a run of ports. Listening on the first is the lock on all of
// them: it works between users and ends with the process.
type portBlock struct {
	base int
	lock net.Listener
}

func reservePorts(ip string) (*portBlock, error) {
	var err error
	for _, i := range rand.Perm(blocks) {
		b := &portBlock{base: firstPort + i*blockSize}
		if b.lock, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(b.base)); err != nil {
			continue
		}
		if err = b.checkFree(ip); err == nil {
			return b, nil
		}
		b.release()
	}
	return nil, fmt.Errorf("no free block of ports: %w", err)
}

func (b *portBlock) checkFree(ip string) error {
	for port := b.base + 1; b.has(port); port++ {
		l, err := net.Listen("tcp", net.JoinHostPort(ip, strconv.Itoa(port)))
		if err != nil {
			return err
		}
		if err := l.Close(); err != nil {
			return err
		}
	}
	return nil
}

func (b *portBlock) release() { _ = b.lock.Close() }

func (b *portBlock) has(port int) bool { return b.base < port && port < b.base+blockSize }

func (b *portBlock) virtual() int { return b.base + 1 }

func (b *portBlock) node(i int) Ports {
	p := b.base + 2 + i*portsPerNode
	return Ports{SSH: p, EtcdClient: p + 1, EtcdPeer: p + 2, EtcdMetrics: p + 3, API: p + 4}
}

// listen retries for a moment, because a listener that was just closed lives on
// in any child process that is between fork and exec.
func listen(address string) (net.Listener, error) {
	deadline := time.Now().Add(time.Second)
	for {
		l, err := net.Listen("tcp", address)
		if !errors.Is(err, syscall.EADDRINUSE) || time.Now().After(deadline) {
			return l, err
		}
		time.Sleep(5 * time.Millisecond)
	}
}
