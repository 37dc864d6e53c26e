package nodes

import (
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/shell"
)

func TestProxyJump(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	master, bastion := o.known(), o.serve()
	o.configure(master.entry("master"), "ProxyJump bastion", bastion.entry("bastion"))
	o.refused("master", "jump host", bastion.listed(), "is unknown")
	o.record(bastion.listed(), newKey(t))
	o.refused("master", "jump host", "has changed")
	equal(t, master.logins.Load(), 0)

	o.record(bastion.listed(), bastion.hostKey)
	o.reaches("master", master)
	equal(t, bastion.logins.Load(), 3)
}

func TestJumpOptionOverridesTheConfiguration(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	master, configured := o.known(), o.known()
	// Each hop may lead only to the next, which proves their order.
	inner := o.known("PermitOpen " + master.address())
	outer := o.known("PermitOpen " + inner.address())
	o.configure(master.entry("master"), "ProxyJump "+configured.address())
	o.Jump = outer.address() + "," + inner.address()
	o.reaches("master", master)
	o.Jump = "none"
	o.reaches("master", master)
	equal(t, [3]int32{configured.logins.Load(), outer.logins.Load(), inner.logins.Load()}, [3]int32{0, 1, 1})

	o.Jump = outer.address()
	o.refused("master", "cannot connect to "+master.address(), "prohibited")
}

func TestJumpLoop(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.configure("ProxyJump localhost")
	o.refused("localhost", "loop")
	o.configure("Host localhost", "ProxyJump 127.0.0.1", "Host 127.0.0.1", "ProxyJump localhost")
	o.refused("localhost", "form a loop")
}

func TestProxyCommand(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	master, bastion, unused := o.known(), o.known(), o.known()
	o.configure(
		master.entry("master"), "ProxyCommand "+shell.Quote(program(t, "ssh"), "-F", o.ConfigFile)+" -W %h:%p bastion",
		bastion.entry("bastion"), "IdentityFile "+o.key, "UserKnownHostsFile "+o.knownHosts, "BatchMode yes",
		// Of ProxyCommand and ProxyJump, the one that comes first wins.
		"Host master", "ProxyJump "+unused.address(),
	)
	o.reaches("master", master)
	equal(t, [2]int32{bastion.logins.Load(), unused.logins.Load()}, [2]int32{1, 0})
}

func TestFailingProxyCommandSaysWhy(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	script := t.TempDir() + "/proxy"
	write(t, script, `head -n 1 >/dev/null; echo "no token for $1" >&2; exit 1`)
	o.configure("ProxyCommand sh " + script + " %h")
	o.refusedAs(errUnreachable, "localhost", "ProxyCommand", "no token for localhost")
}
