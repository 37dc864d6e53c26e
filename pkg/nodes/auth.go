package nodes

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/crypto/ssh"
)

var errNoKey = errors.New("there is no SSH key to log in with; add one to the agent or name a key file")

// signers lists the keys to offer: the named files first, because servers allow few tries, then the agent's.
func (d *Dialer) signers(ctx context.Context, t target, clock *loginClock) ([]ssh.Signer, error) {
	defer clock.hold()()
	d.asking.Lock()
	defer d.asking.Unlock()
	inAgent := d.agentSigners(ctx, t, clock)
	certFiles := slices.Clone(t.certFiles)
	var keys []ssh.Signer
	for _, file := range t.keyFiles {
		key, err := d.loadKey(file, inAgent, clock)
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
		return nil, errNoKey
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

func (d *Dialer) loadKey(file string, inAgent []ssh.Signer, clock *loginClock) (ssh.Signer, error) {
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
		return d.unlock(file, text)
	}
	return lockedKey{public, func() (ssh.Signer, error) {
		defer clock.hold()()
		d.asking.Lock()
		defer d.asking.Unlock()
		return d.unlock(file, text)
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
	return signWith(key, random, data, algorithm)
}

func signWith(key ssh.Signer, random io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	if chooser, ok := key.(ssh.AlgorithmSigner); ok {
		return chooser.SignWithAlgorithm(random, data, algorithm)
	}
	return key.Sign(random, data)
}

// wrappedKey makes each signature inside a call of around.
type wrappedKey struct {
	ssh.Signer
	around func(sign func() error) error
}

func (k wrappedKey) Sign(random io.Reader, data []byte) (*ssh.Signature, error) {
	return k.SignWithAlgorithm(random, data, "")
}

func (k wrappedKey) SignWithAlgorithm(random io.Reader, data []byte, algorithm string) (signature *ssh.Signature, err error) {
	err = k.around(func() (err error) {
		signature, err = signWith(k.Signer, random, data, algorithm)
		return err
	})
	return signature, err
}
