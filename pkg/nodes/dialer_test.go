package nodes

import "testing"

func connectPeer(t *testing.T, d *Dialer, like *Node, name, host string) *Node {
	t.Helper()
	peer, err := d.ConnectPeer(t.Context(), like, name, host)
	must(t, err)
	t.Cleanup(func() { _ = peer.Close() })
	return peer
}

func TestPeerInheritsSettings(t *testing.T) {
	t.Parallel()
	// With Match, ssh itself reads the file, and its defaults must not hide what is inherited.
	for name, extra := range map[string]string{"plain": "", "match": "Match exec false"} {
		t.Run(name, func(t *testing.T) {
			program(t, "ssh")
			o := newOperator(t)
			// One server plays both masters: the first as localhost, and its peer by address.
			s, bastion := o.serve(), o.known()
			o.KeyFile = ""
			o.configure(
				"Host first", "HostName localhost", "Port "+s.port, "ProxyJump bastion", "StrictHostKeyChecking accept-new",
				bastion.entry("bastion"), "Host first bastion", "IdentityFile "+o.key, extra,
			)
			d, first := o.dialer(), o.reaches("first", s)
			resolved, err := d.resolve(t.Context(), s.host, &first.transport.(*sshTransport).target)
			must(t, err)
			equal(t, resolved.hostPort(), s.address())
			wantOn(t, connectPeer(t, d, first, "second", s.host), s)
			equal(t, bastion.logins.Load(), 2)
		})
	}
}

func TestPeerInheritsTheUser(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.configure("Host second", "HostName 127.0.0.1")
	got, err := o.dialer().resolve(t.Context(), "second", &target{user: "core", port: "2201", proxyCommand: "connect %h"})
	must(t, err)
	// An entry of its own says how to get there, but not who logs in.
	equal(t, [3]string{got.user, got.port, got.proxyCommand}, [3]string{"core", "22", ""})
}

func TestPeerPrefersItsAlias(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	first, second := o.known(), o.known()
	o.configure(second.entry("second"))
	wantOn(t, connectPeer(t, o.dialer(), o.reaches(first.address(), first), "second", first.host), second)
}

func TestPeerIsKnownByItsName(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	o.record("[localhost]:"+s.port+",[second]:"+s.port, s.hostKey)
	o.record("@cert-authority *", newKey(t))
	wantOn(t, connectPeer(t, o.dialer(), o.reaches("localhost:"+s.port, s), "second", s.host), s)
}

func TestPeerFallsBackToItsName(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	o.record("[localhost]:"+s.port, s.hostKey)
	o.Jump = o.known("PermitOpen localhost:" + s.port).address()
	peer := connectPeer(t, o.dialer(), o.reaches("localhost:"+s.port, s), "localhost", s.host)
	equal(t, peer.Address(), "localhost")
}

func TestPeerWithNoUsableAddress(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.configure("ProxyCommand false %h")
	_, err := o.dialer().ConnectPeer(t.Context(), nil, "not a name", "127.0.0.1")
	wantError(t, err, "not an address that another machine can be reached at")
	_, err = o.dialer().ConnectPeer(t.Context(), nil, "", "$(true)")
	wantError(t, err, "must be a name or an IP address")
}
