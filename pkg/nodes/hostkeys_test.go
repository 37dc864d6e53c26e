package nodes

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
)

func TestAnyRecordedKindOfHostKeyWillDo(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	ecdsa, rsa := newKey(t, "-t", "ecdsa"), newKey(t, "-t", "rsa", "-b", "2048")
	s := o.serve("HostKey "+ecdsa, "HostKey "+rsa)
	for _, key := range []string{s.hostKey, ecdsa, rsa} {
		write(t, o.knownHosts, "")
		o.record(s.listed(), key)
		o.reaches(s.address(), s)
	}
}

func TestHashedKnownHosts(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	keygen(t, "-H", "-f", o.knownHosts)
	equal(t, strings.HasPrefix(read(t, o.knownHosts), "|1|"), true)
	o.reaches(s.address(), s)
}

func TestJunkInKnownHostsIsSkippedWithAWarning(t *testing.T) {
	t.Parallel()
	for name, junk := range map[string]string{"short": "<<<<<<< HEAD", "long": strings.Repeat("x", 100_000)} {
		t.Run(name, func(t *testing.T) {
			o := newOperator(t)
			write(t, o.knownHosts, "# a comment\n"+junk+"\n\n")
			s := o.serve()
			o.refused(s.address(), "is unknown")
			o.record(s.listed(), s.hostKey)
			o.warnings = nil
			o.reaches(s.address(), s)
			equal(t, strings.Join(o.warnings, "\n"), "ignoring line 2 of "+o.knownHosts+", which is not a host key")
		})
	}
}

func TestUnknownHostKey(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	// The same address on the standard port is another host. The line lacks its end, as after a hand edit.
	before := s.host + " " + strings.TrimSpace(read(t, s.hostKey+".pub"))
	write(t, o.knownHosts, before)
	o.refused(s.address(), "is unknown", "SHA256:", o.knownHosts)

	answer, asked := false, 0
	o.TrustHost = func(host, fingerprint string) bool {
		if asked++; host != s.listed() || !strings.HasPrefix(fingerprint, "ssh-ed25519 SHA256:") {
			t.Errorf("asked about %s, %s", host, fingerprint)
		}
		return answer
	}
	o.refused(s.address(), "is unknown")
	equal(t, read(t, o.knownHosts), before)

	answer = true
	o.reaches(s.address(), s)
	o.reaches(s.address(), s)
	equal(t, asked, 2)
	keygen(t, "-F", s.listed(), "-f", o.knownHosts) // OpenSSH can read what was written.
}

func TestStrictHostKeyChecking(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	o.TrustHost = func(string, string) bool { t.Error("asked, though the configuration decides"); return true }
	o.configure("StrictHostKeyChecking yes")
	o.refused(s.address(), "is unknown")
	o.configure("StrictHostKeyChecking accept-new")
	o.reaches(s.address(), s)
	equal(t, strings.Contains(strings.Join(o.warnings, ""), "trusting the new host key"), true)
}

func TestChangedHostKeyIsAlwaysRefused(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	o.TrustHost = func(string, string) bool { return true }
	o.configure("StrictHostKeyChecking no")
	for _, kind := range []string{"ed25519", "ecdsa"} {
		write(t, o.knownHosts, "")
		o.record(s.listed(), newKey(t, "-t", kind))
		before := read(t, o.knownHosts)
		_, err := o.try(s.address())
		wantError(t, err, "has changed")
		equal(t, strings.HasPrefix(outcome.Hintf("%v", err).Command, "ssh-keygen -R "), true)
		equal(t, read(t, o.knownHosts), before)
	}
}

func TestRevokedHostKey(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	o.record("@revoked *", s.hostKey)
	o.refused(s.address(), "revoked")
}

func TestHostCertificates(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	// An authority's kind of key says nothing about the kind that it certifies.
	authority, key := newKey(t, "-t", "ecdsa", "-b", "384"), newKey(t, "-t", "ecdsa")
	keygen(t, "-s", authority, "-h", "-I", "master", "-n", "127.0.0.1", key+".pub")
	s := o.serve("HostKey "+key, "HostCertificate "+key+"-cert.pub")
	o.record("@cert-authority "+s.listed(), authority)
	o.reaches(s.address(), s)

	keygen(t, "-s", authority, "-h", "-I", "master", "-n", "another-host", key+".pub")
	o.refused(s.address(), "is unknown")

	// A certificate that is not trusted does not spoil a recorded key.
	o.record(s.listed(), key)
	o.reaches(s.address(), s)
}

func TestHostWithoutCertificateIsUnknownAndNotChanged(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	o.record("@cert-authority *", newKey(t))
	o.refused(s.address(), "is unknown")
}

func TestNamesInKnownHosts(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.serve()
	o.record("[localhost]:"+s.port, s.hostKey)
	o.reaches("LocalHost:"+s.port, s) // ssh records names in lower case.
	o.record("first-master", s.hostKey)
	o.configure("HostKeyAlias first-master")
	o.reaches(s.address(), s)
}

func TestUserKnownHostsFile(t *testing.T) {
	o := newOperator(t)
	o.KnownHosts, o.knownHosts = "", t.TempDir()+"/known hosts"
	s := o.known()
	o.configure(`UserKnownHostsFile "` + o.knownHosts + `"`)
	o.reaches(s.address(), s)

	t.Chdir(t.TempDir())
	o.configure("UserKnownHostsFile none", "StrictHostKeyChecking no")
	o.reaches(s.address(), s)
	_, err := os.Stat("none")
	wantIs(t, err, os.ErrNotExist)
}

func TestIPv6(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skipf("this machine has no ::1: %v", err)
	}
	s := o.serveOn(listener)
	o.TrustHost = func(string, string) bool { return true }
	o.reaches(s.address(), s)
	keygen(t, "-F", s.listed(), "-f", o.knownHosts)

	o.TrustHost = nil
	o.configure("Port " + s.port)
	o.reaches("::1", s)
}
