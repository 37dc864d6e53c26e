package nodes

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"golang.org/x/crypto/ssh"
)

// This is the client's side of OpenSSH's PROTOCOL.mux, in passenger mode. The library speaks only its proxy mode, which cannot be used:
// a ControlMaster dies when a proxy client leaves that was ever refused a channel, such as to a closed port.
// Nor can ssh be run for it, since ssh reports a lost connection as a script's status 255, and never says that a tunnel is open.
const (
	muxVersion = 4

	muxHello      = 0x00000001
	muxNewSession = 0x10000002
	muxNewForward = 0x10000008

	muxDenied  = 0x80000002
	muxFailure = 0x80000003
	muxExit    = 0x80000004
	muxOpened  = 0x80000006
)

var (
	// errNoMaster and errChannelRefused mean that nothing has run.
	errNoMaster       = errors.New("the ControlMaster is not usable")
	errChannelRefused = errors.New("the server refuses to open a channel")
)

func sessionRequest(command string) []byte {
	const noEscape = 0xffffffff
	return ssh.Marshal(struct {
		Type, ID                                uint32
		Reserved                                string
		Terminal, X11, Agent, Subsystem, Escape uint32
		TerminalType, Command                   string
	}{Type: muxNewSession, Escape: noEscape, Command: command})
}

func forwardRequest(host string, port uint16) []byte {
	return ssh.Marshal(struct {
		Type, ID       uint32
		Reserved, Host string
		Port           uint32
	}{Type: muxNewForward, Host: host, Port: uint32(port)})
}

func writeMux(w io.Writer, message []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...))
	return err
}

// readMux returns the first three numbers of a message, which are all that we need of any. The first is its type.
func readMux(r io.Reader) (fields [3]uint32, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return fields, err
	}
	if size < 8 || size > 256<<10 {
		return fields, fmt.Errorf("the ControlMaster sent a message of %d bytes", size)
	}
	message := make([]byte, size)
	if _, err := io.ReadFull(r, message); err != nil {
		return fields, err
	}
	for i := range min(len(fields), len(message)/4) {
		fields[i] = binary.BigEndian.Uint32(message[4*i:])
	}
	return fields, nil
}

// greetMaster connects to a control socket.
func greetMaster(ctx context.Context, path string) (*net.UnixConn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoMaster, err)
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var hello [3]uint32
	if err = writeMux(conn, ssh.Marshal(struct{ Type, Version uint32 }{muxHello, muxVersion})); err == nil {
		hello, err = readMux(conn)
	}
	if err == nil && (hello[0] != muxHello || hello[1] != muxVersion) {
		err = errors.New("it speaks another protocol")
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("%w: %w", errNoMaster, err)
	}
	return conn.(*net.UnixConn), nil
}

// muxChannel is a session or a tunnel. The ControlMaster moves its data through pipes.
type muxChannel struct {
	control *net.UnixConn
	pipes   []*os.File // the input, the output, and a session's error output
}

func (c *muxChannel) Close() error {
	for _, pipe := range c.pipes {
		_ = pipe.Close()
	}
	return c.control.Close()
}

func openMuxChannel(ctx context.Context, path string, request []byte, pipes int) (_ *muxChannel, err error) {
	control, err := greetMaster(ctx, path)
	if err != nil {
		return nil, err
	}
	c := &muxChannel{control: control}
	defer context.AfterFunc(ctx, func() { _ = control.Close() })()
	defer func() {
		if err != nil {
			_ = c.Close()
		}
	}()
	err = writeMux(control, request)
	for i := 0; i < pipes && err == nil; i++ {
		err = c.sendPipe(i == 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoMaster, err)
	}
	switch reply, err := readMux(control); {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err == nil && reply[0] == muxOpened:
		return c, nil
	case err == nil && reply[0] == muxFailure:
		return nil, errChannelRefused
	case err == nil && reply[0] == muxDenied:
		return nil, fmt.Errorf("%w: its use was not confirmed", errNoMaster)
	}
	return nil, ErrConnectionLost
}

func (c *muxChannel) sendPipe(isInput bool) error {
	ours, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	if isInput {
		ours, theirs = theirs, ours
	}
	defer theirs.Close()
	c.pipes = append(c.pipes, ours)
	_, _, err = c.control.WriteMsgUnix([]byte{0}, syscall.UnixRights(int(theirs.Fd())), nil)
	return err
}
