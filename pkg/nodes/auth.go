package nodes

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// signers lists the keys to offer: the named files first, because servers allow few tries, then the agent's.
// ask wraps any question to the user.
func (d *Dialer) signers(t target, ask func(question func())) ([]ssh.Signer, error) {
	d.asking.Lock()
	defer d.asking.Unlock()
	inAgent := d.agentSigners(t.agent)
	certFiles := slices.Clone(t.certFiles)
	var keys []ssh.Signer
	for _, file := range t.keyFiles {
		key, err := d.loadKey(file, inAgent, ask)
		switch {
		case err == nil:
			keys = append(keys, key)
			certFiles = append(certFiles, file+"-cert.pub")
		case file == d.options.KeyFile:
			return nil, fmt.Errorf("SSH key %s: %w", file, err)
		case !errors.Is(err, fs.ErrNotExist):
			d.warn("not using the SSH key %s: %v", file, err)
		}
	}
	if !t.onlyKeyFiles {
		keys = append(keys, inAgent...)
	}
	var offered []ssh.Signer
	for _, key := range slices.Concat(certified(certFiles, keys), keys) {
		if find(offered, key.PublicKey()) == nil {
			offered = append(offered, key)
		}
	}
	if len(offered) == 0 {
		return nil, errors.New("there is no SSH key to log in with; add one to the agent or name a key file")
	}
	return offered, nil
}

func find(keys []ssh.Signer, public ssh.PublicKey) ssh.Signer {
	for _, key := range keys {
		if public != nil && bytes.Equal(key.PublicKey().Marshal(), public.Marshal()) {
			return key
		}
	}
	return nil
}

func readPublicKey(file string) ssh.PublicKey {
	text, _ := os.ReadFile(file)
	key, _, _, _, _ := ssh.ParseAuthorizedKey(text) // These files are optional, so any failure means none.
	return key
}

func certified(certFiles []string, keys []ssh.Signer) (signers []ssh.Signer) {
	for _, file := range certFiles {
		if cert, ok := readPublicKey(file).(*ssh.Certificate); ok {
			if key := find(keys, cert.Key); key != nil {
				if signer, err := ssh.NewCertSigner(cert, key); err == nil {
					signers = append(signers, signer)
				}
			}
		}
	}
	return signers
}

func (d *Dialer) agentSigners(socket string) []ssh.Signer {
	if socket == "" {
		return nil
	}
	if shared := d.agents[socket]; shared != nil {
		if signers, err := shared.signers(d.options.Timeout); err == nil {
			return signers
		}
		_ = shared.Close() // The agent may have been restarted.
		delete(d.agents, socket)
	}
	conn, err := net.DialTimeout("unix", socket, d.options.Timeout)
	if err != nil {
		d.warn("the SSH agent does not answer: %v", err)
		return nil
	}
	shared := &sharedAgent{Conn: conn, client: agent.NewClient(conn)}
	signers, err := shared.signers(d.options.Timeout)
	if err != nil {
		d.warn("the SSH agent does not list its keys: %v", err)
		_ = conn.Close()
		return nil
	}
	d.agents[socket] = shared
	return signers
}

// sharedAgent is the one connection to the SSH agent, shared by all SSH connections.
type sharedAgent struct {
	net.Conn
	client agent.Agent
}

func (a *sharedAgent) signers(timeout time.Duration) ([]ssh.Signer, error) {
	stuck := time.AfterFunc(timeout, func() { _ = a.Close() })
	defer stuck.Stop()
	return a.client.Signers()
}

func (d *Dialer) loadKey(file string, inAgent []ssh.Signer, ask func(func())) (ssh.Signer, error) {
	if key := d.keys[file]; key != nil {
		return key, nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	key, err := ssh.ParsePrivateKey(text)
	if err == nil {
		return key, nil
	}
	// The file may be encrypted, or may only name a key that the agent or a hardware token holds.
	locked, isLocked := errors.AsType[*ssh.PassphraseMissingError](err)
	public := readPublicKey(file + ".pub")
	if isLocked && locked.PublicKey != nil {
		public = locked.PublicKey
	} else if named := readPublicKey(file); named != nil {
		public = named
	}
	switch {
	case find(inAgent, public) != nil:
		return find(inAgent, public), nil
	case !isLocked:
		return nil, err
	case d.options.Passphrase == nil:
		return nil, errors.New("the key has a passphrase and there is no terminal to ask on; add it to the agent")
	case public == nil:
		ask(func() { key, err = d.unlock(file, text) })
		return key, err
	}
	return lockedKey{public, func() (key ssh.Signer, err error) {
		ask(func() {
			d.asking.Lock()
			defer d.asking.Unlock()
			key, err = d.unlock(file, text)
		})
		return key, err
	}}, nil
}

func (d *Dialer) unlock(file string, text []byte) (key ssh.Signer, err error) {
	if key := d.keys[file]; key != nil {
		return key, nil
	}
	for range 3 {
		var passphrase string
		if passphrase, err = d.options.Passphrase(file); err != nil {
			return nil, err
		}
		if key, err = ssh.ParsePrivateKeyWithPassphrase(text, []byte(passphrase)); err == nil {
			d.keys[file] = key
			return key, nil
		}
	}
	return nil, fmt.Errorf("unlock %s: %w", file, err)
}

// lockedKey asks for its passphrase only once a server has said that it would accept the key.
type lockedKey struct {
	public ssh.PublicKey
	unlock func() (ssh.Signer, error)
}

func (k lockedKey) PublicKey() ssh.PublicKey { return k.public }

func (k lockedKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return k.SignWithAlgorithm(random, data, "")
}

func (k lockedKey) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	key, err := k.unlock()
	if err != nil {
		return nil, err
	}
	if chooser, ok := key.(ssh.AlgorithmSigner); ok {
		return chooser.SignWithAlgorithm(random, data, algorithm)
	}
	return key.Sign(random, data)
}
