package seal

import (
	"bufio"
	"bytes"
	"crypto/ed25519"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"golang.org/x/crypto/ssh"
)

// Identities are private keys.
type Identities []age.Identity

// The reasons why a file cannot be decrypted, although it may be valid.
var (
	ErrNoKey    = errors.New("the data is encrypted, and no private key was given")
	ErrWrongKey = errors.New("wrong key: none of the --identity keys decrypts this file")
)

// ReadIdentities reads files of age or SSH private keys. passphrase is nil if there is nobody to ask.
func ReadIdentities(files []string, passphrase func(file string) (string, error)) (Identities, error) {
	var all Identities
	for _, file := range files {
		if isPrivate(file) {
			return nil, errors.New("give the name of a file, not the key itself")
		}
		text, err := readKeyFile(file)
		if err != nil {
			return nil, err
		}
		found, err := parseIdentities(text, func() (string, error) {
			if passphrase == nil {
				return "", errors.New("has a passphrase, and there is no terminal on which to ask for it")
			}
			return passphrase(file)
		})
		if err != nil {
			return nil, fmt.Errorf("%s %w", file, err)
		}
		all = append(all, found...)
	}
	return all, nil
}

var errPassphrase = errors.New("cannot be decrypted with that passphrase")

func parseIdentities(text []byte, passphrase func() (string, error)) (Identities, error) {
	text = toUTF8(text)
	switch start := string(bytes.TrimSpace(text)); {
	case strings.HasPrefix(start, header) || strings.HasPrefix(start, armor.Header):
		return parseLockedIdentities(text, passphrase)
	case strings.HasPrefix(start, "-----BEGIN"):
		return parseSSHIdentity(text, passphrase)
	case looksLikeKey(start) && !isPrivate(start):
		return nil, errors.New("holds a public key; give the private one")
	}
	// A key that went through a password manager or a chat often has spaces around it.
	var trimmed strings.Builder
	for line := range strings.Lines(string(text)) {
		trimmed.WriteString(strings.TrimSpace(line) + "\n")
	}
	identities, err := age.ParseIdentities(strings.NewReader(trimmed.String()))
	if err != nil {
		return nil, errors.New("holds no age or SSH private key")
	}
	return identities, nil
}

func parseLockedIdentities(text []byte, passphrase func() (string, error)) (Identities, error) {
	typed, err := passphrase()
	if err != nil {
		return nil, err
	}
	var locked io.Reader = bytes.NewReader(text)
	if !bytes.HasPrefix(text, []byte(header)) {
		locked = armor.NewReader(locked)
	}
	key, err := age.NewScryptIdentity(typed)
	if err == nil {
		locked, err = age.Decrypt(locked, key)
	}
	if err != nil {
		return nil, errPassphrase
	}
	plain, _ := io.ReadAll(locked) // A truncated key fails to parse.
	return parseIdentities(plain, func() (string, error) { return "", errPassphrase })
}

func parseSSHIdentity(text []byte, passphrase func() (string, error)) (Identities, error) {
	key, err := ssh.ParseRawPrivateKey(text)
	if errors.As(err, new(*ssh.PassphraseMissingError)) {
		var typed string
		if typed, err = passphrase(); err != nil {
			return nil, err
		}
		if key, err = ssh.ParseRawPrivateKeyWithPassphrase(text, []byte(typed)); err != nil {
			return nil, errPassphrase
		}
	}
	var identity age.Identity
	switch key := key.(type) {
	case *ed25519.PrivateKey:
		identity, err = agessh.NewEd25519Identity(*key)
	case ed25519.PrivateKey:
		identity, err = agessh.NewEd25519Identity(key)
	case *rsa.PrivateKey:
		identity, err = agessh.NewRSAIdentity(key)
	}
	if identity == nil || err != nil {
		return nil, errors.New("is not an Ed25519 or RSA private key")
	}
	return Identities{identity}, nil
}

// Decrypt decrypts r if it starts with age's header, and otherwise passes it through. It reads nothing before the
// first Read, so that the caller controls how long to wait.
func (ids Identities) Decrypt(r io.Reader) io.Reader {
	open := sync.OnceValues(func() (io.Reader, error) { return ids.open(r) })
	return readerFunc(func(p []byte) (int, error) {
		plain, err := open()
		if err != nil {
			return 0, err
		}
		return plain.Read(p)
	})
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (ids Identities) open(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	switch start, err := buffered.Peek(len(header)); {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case string(start) != header:
		return buffered, nil
	case len(ids) == 0:
		return nil, ErrNoKey
	}
	plain, err := age.Decrypt(buffered, ids...)
	if errors.As(err, new(*age.NoIdentityMatchError)) {
		return nil, ErrWrongKey
	}
	return plain, err
}
