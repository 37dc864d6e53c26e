package nodes

import (
	"bytes"
	"io"
	"net"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"
)

// openMaster has the real ssh open a ControlMaster, with a key that the dialer then lacks. It returns ssh's -O.
func (o *operator) openMaster(address string, lines ...string) (control func(command string) error) {
	t := o.t
	t.Helper()
	host, port, _ := net.SplitHostPort(address)
	o.configure(append(lines, "Host *", "ControlPath "+agentSocket(t)+"-%C", "UserKnownHostsFile "+o.knownHosts)...)
	ssh := func(args ...string) error {
		return exec.Command(program(t, "ssh"), append(args, "-F", o.ConfigFile, "-i", o.key, "-o", "BatchMode yes", "-p", port, host)...).Run()
	}
	must(t, ssh("-fNM"))
	t.Cleanup(func() { _ = ssh("-O", "exit") })
	o.KeyFile = ""
	return func(command string) error { return ssh("-O", command) }
}

func TestControlMaster(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known("MaxSessions 2")
	control := o.openMaster(s.address())
	node := o.reaches(s.address(), s)
	wantEcho(t, node)
	_, err := node.Dial(t.Context(), closedPort(t))
	wantIs(t, err, ErrRefused)
	_, err = node.Run(t.Context(), Command{Script: "exit 255"})
	wantError(t, err, "exited with status 255")
	var group sync.WaitGroup
	for range 5 {
		group.Go(func() {
			if _, err := node.Run(t.Context(), Command{Script: "sleep 0.6"}); err != nil {
				t.Error(err)
			}
		})
	}
	group.Wait()
	// A peer's socket is named after the port that it inherits.
	wantOn(t, connectPeer(t, o.dialer(), node, s.host, s.host), s)
	must(t, node.Close())
	_, err = node.Run(t.Context(), Command{Script: ":"})
	wantIs(t, err, net.ErrClosed)

	// The user's connection has survived it all.
	o.reaches(s.address(), s)
	must(t, control("check"))
	equal(t, s.logins.Load(), 1)
}

func TestControlMasterWithoutForwarding(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known("AllowTcpForwarding no")
	o.openMaster(s.address())
	wantEcho(t, o.reaches(s.address(), s))
}

func TestControlMasterOfAJumpHost(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	master, bastion := o.known(), o.known("MaxSessions 0")
	control := o.openMaster(bastion.address())
	o.KeyFile, o.Jump = newKey(t), bastion.address()
	master.authorize(t, o.KeyFile)
	o.reaches(master.address(), master)
	o.refusedAs(errUnreachable, closedPort(t), "the jump host cannot reach it")
	must(t, control("check"))
	equal(t, bastion.logins.Load(), 1)
}

func TestControlMasterIsKeptOpen(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	o.openMaster(s.address(), "ControlPersist 3")
	node := o.reaches(s.address(), s)
	time.Sleep(4 * time.Second)
	wantOn(t, node, s)
}

func TestControlMasterThatEnds(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	control := o.openMaster(s.address())
	o.KeyFile = o.key
	node := o.reaches(s.address(), s)
	// The script has ended, but not all of its output has been passed on.
	end := sync.OnceFunc(func() { time.Sleep(500 * time.Millisecond); _ = control("exit") })
	_, err := node.Run(t.Context(), Command{Script: "head -c 500000 /dev/zero", Stdout: writerFunc(func(p []byte) (int, error) { end(); return len(p), nil })})
	wantIs(t, err, ErrConnectionLost)
	wantOn(t, node, s)
	o.reaches(s.address(), s)
	equal(t, s.logins.Load(), 3)
	equal(t, len(o.warnings), 0)
}

func TestControlMasterOnAFrozenLink(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	l := newLink(o, s)
	o.openMaster(l.address)
	o.KeyFile, o.Timeout = o.key, 3*time.Second
	node := o.reaches(l.address, s)
	run(t, node, "sleep 5") // A quiet command is not a dead link.
	input, hold := io.Pipe()
	defer hold.Close()
	freeze := writerFunc(func(p []byte) (int, error) { l.frozen.Store(l.opened.Load()); return len(p), nil })
	_, err := node.Run(t.Context(), Command{Script: "echo; cat", Stdin: input, Stdout: freeze})
	wantIs(t, err, ErrConnectionLost)
	wantOn(t, node, s)
	o.reaches(l.address, s)
	equal(t, strings.Contains(strings.Join(o.warnings, ""), "not using the ControlMaster"), true)
}

func FuzzReadMux(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x08\x00\x00\x00\x01\x00\x00\x00\x04"))
	f.Add([]byte("\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		fields, err := readMux(bytes.NewReader(data))
		if err == nil && byte(fields[0]) != data[7] {
			t.Errorf("got %v", fields)
		}
	})
}
