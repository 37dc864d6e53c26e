package nodes

import (
	"fmt"
	"io"
	"net"
	"os/exec"
	"syscall"
	"time"
)

// proxyConn is a connection through a ProxyCommand.
type proxyConn struct {
	closeWith
	ended   chan struct{}
	failure error // set before ended is closed
}

func startProxy(command string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	cmd := exec.Command("sh", "-c", "exec "+command)
	var stderr tail
	cmd.Stdout, cmd.Stderr = theirs, &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C must not cut the link in mid-step.
	cmd.WaitDelay = time.Second
	// With cmd.Stdin, Wait would not report the command's end until there was more to send.
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the ProxyCommand: %w", err)
	}
	conn := &proxyConn{closeWith: closeWith{ours, cmd.Process.Kill}, ended: make(chan struct{})}
	go func() { _, _ = io.Copy(input, theirs) }()
	go func() {
		// If a signal ended the command, Close most likely sent it.
		if _ = cmd.Wait(); cmd.ProcessState != nil && cmd.ProcessState.ExitCode() > 0 {
			conn.failure = fmt.Errorf("the ProxyCommand failed (%s): %s", cmd.ProcessState, stderr.String())
		}
		close(conn.ended)
		_ = theirs.Close()
	}()
	return conn, nil
}

// proxyFailure returns the error of a connection's ProxyCommand, or nil if it has none or it has not failed.
func proxyFailure(conn net.Conn) error {
	if proxy, ok := conn.(*proxyConn); ok {
		select {
		case <-proxy.ended:
			return proxy.failure
		default:
		}
	}
	return nil
}
