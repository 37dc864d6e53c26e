// Package seal encrypts and decrypts with age, and reads the keys for that. No error quotes a key file.
package seal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Suffix ends the name of an encrypted file.
const Suffix = ".age"

// header is the start of an encrypted file.
const header = "age-encryption.org/"

// Recipients are the public keys that a backup is encrypted to.
type Recipients struct {
	// Names are the keys as text, without comments.
	Names []string
	keys  []age.Recipient
}

// ParseRecipients takes age and SSH public keys, and the names of files that hold one on each line.
func ParseRecipients(values []string) (Recipients, error) {
	var r Recipients
	for i, value := range values {
		source, text := fmt.Sprintf("recipient %d", i+1), value
		if _, err := os.Stat(value); err == nil || !looksLikeKey(value) {
			content, err := readKeyFile(value)
			if err != nil {
				return r, fmt.Errorf("%s is neither an age or SSH public key nor a file of them: %w", source, withoutPath(err))
			}
			source, text = value, string(content)
		}
		if err := r.add(text); err != nil {
			return r, fmt.Errorf("%s %w", source, err)
		}
	}
	// age refuses some mixtures, such as post-quantum keys beside others.
	_, err := r.Encrypt(io.Discard)
	return r, err
}

func looksLikeKey(value string) bool {
	return isPrivate(value) || slices.ContainsFunc([]string{"age1", "ssh-", "ecdsa-", "sk-"}, func(start string) bool { return strings.HasPrefix(strings.TrimSpace(value), start) })
}

func isPrivate(text string) bool {
	return strings.Contains(strings.ToUpper(text), "AGE-SECRET-KEY-") || strings.Contains(text, "PRIVATE KEY")
}

func (r *Recipients) add(text string) error {
	text = string(toUTF8([]byte(text)))
	if isPrivate(text) {
		return errors.New("is a private key, which must stay away from where backups are taken; give the public one, from age-keygen -y or the .pub file")
	}
	found := false
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) == 0 {
			continue
		}
		name := strings.Join(fields[:min(2, len(fields))], " ")
		keys, err := age.ParseRecipients(strings.NewReader(name))
		if !strings.HasPrefix(name, "age1") {
			keys = make([]age.Recipient, 1)
			keys[0], err = agessh.ParseRecipient(name)
		}
		if err != nil {
			return errors.New("has a line that is not a complete age1, ssh-ed25519 or ssh-rsa public key")
		}
		if found = true; !slices.Contains(r.Names, name) {
			r.Names, r.keys = append(r.Names, name), append(r.keys, keys...)
		}
	}
	if !found {
		return errors.New("holds no key")
	}
	return nil
}

// Encrypt returns a writer that must be closed. With no recipients it changes nothing.
func (r Recipients) Encrypt(w io.Writer) (io.WriteCloser, error) {
	if len(r.keys) == 0 {
		return unchanged{w}, nil
	}
	return age.Encrypt(w, r.keys...)
}

type unchanged struct{ io.Writer }

func (unchanged) Close() error { return nil }

func readKeyFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, 1<<20))
}

// toUTF8 follows and removes a byte order mark, as Windows editors and PowerShell write one. Other bytes stay as they are.
func toUTF8(text []byte) []byte {
	text, _, _ = transform.Bytes(unicode.BOMOverride(transform.Nop), text) // Bytes that are not valid are replaced, and then do not parse as a key.
	return text
}

// withoutPath removes the path from an error, since the "path" may be a mistyped key.
func withoutPath(err error) error {
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return failure.Err
	}
	return err
}
