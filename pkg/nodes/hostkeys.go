package nodes

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/skeema/knownhosts"
	"golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"

	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// hostKeys is what the known_hosts files say about one target.
type hostKeys struct {
	db   *knownhosts.HostKeyDB
	name string // HOST:PORT as it is, or would be, listed
}

// loadHostKeys reads the target's known_hosts files. The caller holds d.asking.
func (d *Dialer) loadHostKeys(t target) (hostKeys, error) {
	var files, copies []string
	defer func() {
		for _, file := range copies {
			_ = os.Remove(file)
		}
	}()
	for _, file := range t.knownHosts {
		text, err := os.ReadFile(file)
		if err != nil {
			continue // Like ssh, treat an unreadable file as empty.
		}
		d.warnOfMalformedLines(file, text)
		if _, err := xknownhosts.New(file); err != nil {
			if file, err = withoutMalformedLines(text); err != nil {
				return hostKeys{}, err
			}
			copies = append(copies, file)
		}
		files = append(files, file)
	}
	db, err := knownhosts.NewDB(files...)
	if err != nil {
		return hostKeys{}, fmt.Errorf("read known_hosts: %w", err)
	}
	// ssh records names in lower case, and the library matches them exactly.
	named := func(host, port string) hostKeys { return hostKeys{db, net.JoinHostPort(strings.ToLower(host), port)} }
	keys, other := named(t.host, t.port), named(t.otherName, t.port)
	switch {
	case t.keyAlias != "":
		return named(t.keyAlias, "22"), nil
	case t.otherName == "" || keys.hasOwnKey():
		return keys, nil
	case other.hasOwnKey() || other.hasCA() && !keys.hasCA():
		return other, nil
	}
	return keys, nil
}

// hasOwnKey leaves out CAs, which the library counts as keys of every host that they cover.
func (k hostKeys) hasOwnKey() bool {
	return slices.ContainsFunc(k.db.HostKeys(k.name), func(key knownhosts.PublicKey) bool { return !key.Cert })
}

func (k hostKeys) hasCA() bool {
	return slices.ContainsFunc(k.db.HostKeys(k.name), func(key knownhosts.PublicKey) bool { return key.Cert })
}

// warnOfMalformedLines names the lines that the library skips silently.
func (d *Dialer) warnOfMalformedLines(file string, text []byte) {
	for i, line := range bytes.Split(text, []byte("\n")) {
		fields := bytes.Fields(line)
		if len(fields) == 0 || fields[0][0] == '#' {
			continue
		}
		if fields[0][0] == '@' {
			fields = fields[1:]
		}
		if _, _, _, _, _, err := ssh.ParseKnownHosts(bytes.Join(fields[:min(3, len(fields))], []byte(" "))); err != nil {
			d.warn("ignoring line %d of %s, which is not a host key", i+1, file)
		}
	}
}

// withoutMalformedLines copies a known_hosts file with its malformed lines blanked, since the library
// rejects a whole file for some of them and ssh does not.
func withoutMalformedLines(text []byte) (string, error) {
	clean, err := os.CreateTemp("", "known_hosts")
	if err != nil {
		return "", err
	}
	_ = clean.Close()
	lines := bytes.Split(text, []byte("\n"))
	for i, line := range lines {
		if err := os.WriteFile(clean.Name(), line, 0o600); err != nil {
			return "", err
		}
		if _, err := xknownhosts.New(clean.Name()); err != nil {
			lines[i] = nil
		}
	}
	return clean.Name(), os.WriteFile(clean.Name(), bytes.Join(lines, []byte("\n")), 0o600)
}

// algorithms puts the key types recorded in known_hosts first. Otherwise a server with several keys would seem to have
// changed its key. The other types follow, so that a server with none of the recorded types is reported as changed.
func (k hostKeys) algorithms() (algorithms []string) {
	const certificate = "-cert-v01@openssh.com"
	recorded := slices.DeleteFunc(k.db.HostKeyAlgorithms(k.name), func(kind string) bool { return kind == "" || strings.HasSuffix(kind, certificate) })
	others := slices.DeleteFunc(
		[]string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521, ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256},
		func(kind string) bool { return slices.Contains(recorded, kind) })
	// A CA can certify any kind of key, whatever its own kind is.
	certified := k.hasCA()
	for _, kinds := range [][]string{recorded, others} {
		for _, kind := range kinds {
			if certified {
				algorithms = append(algorithms, strings.TrimSuffix(kind, "@openssh.com")+certificate)
			}
		}
		algorithms = append(algorithms, kinds...)
	}
	return algorithms
}

func (d *Dialer) checkHostKey(t target, key ssh.PublicKey) error {
	d.asking.Lock()
	defer d.asking.Unlock()
	// Read again: another connection may have just added this host.
	keys, err := d.loadHostKeys(t)
	if err != nil {
		return err
	}
	check := keys.db.HostKeyCallback()
	anywhere := &net.TCPAddr{IP: net.IPv4zero}
	err = check(keys.name, anywhere, key)
	if cert, ok := key.(*ssh.Certificate); ok && err != nil && !errors.As(err, new(*xknownhosts.RevokedError)) {
		key = cert.Key
		err = check(keys.name, anywhere, key)
	}
	host, fingerprint := knownhosts.Normalize(keys.name), key.Type()+" "+ssh.FingerprintSHA256(key)
	switch {
	case knownhosts.IsHostKeyChanged(err) && keys.hasOwnKey():
		return fmt.Errorf("the host key of %s has changed, to %s; if the machine was reinstalled, run: %w", host, fingerprint, outcome.Command("ssh-keygen -R %s", shell.Quote(host)))
	case !errors.As(err, new(*xknownhosts.KeyError)):
		return err
	}
	switch t.strict {
	case "no", "off", "false", "accept-new":
		d.warn("trusting the new host key of %s (%s), as StrictHostKeyChecking says", host, fingerprint)
	default:
		if t.strict == "yes" || t.strict == "true" || d.options.TrustHost == nil || !d.options.TrustHost(host, fingerprint) {
			return fmt.Errorf("the host key of %s is unknown (%s); check it and add it to %s, for example by logging in once with ssh", host, fingerprint, t.knownHosts[0])
		}
	}
	if err := appendLine(t.knownHosts[0], knownhosts.Line([]string{keys.name}, key)); err != nil {
		d.warn("could not save the host key of %s: %v", host, err)
	}
	return nil
}

func appendLine(file, line string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	if text, _ := os.ReadFile(file); len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		line = "\n" + line
	}
	f, err := os.OpenFile(file, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.WriteString(line + "\n")
	return errors.Join(err, f.Close())
}
