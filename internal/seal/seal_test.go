package seal

import (
	"bytes"
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"strings"
	"testing"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"
	"golang.org/x/text/encoding/unicode"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func encrypted(w io.WriteCloser, text string) {
	must(io.WriteString(w, text))
	must(0, w.Close())
}

func TestKeysAsPeopleKeepThem(t *testing.T) {
	key := must(age.GenerateX25519Identity())
	public, private, _ := ed25519.GenerateKey(nil)
	var locked bytes.Buffer
	lock := must(age.NewScryptRecipient("open sesame"))
	lock.SetWorkFactor(2)
	encrypted(must(age.Encrypt(&locked, lock)), key.String())

	var recipients Recipients
	if err := recipients.add("\ufeff# ops\r\n " + key.Recipient().String() + " # the safe\r\n\r\n" + string(ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(public))))); err != nil {
		t.Fatal(err)
	}
	var sealed bytes.Buffer
	encrypted(must(recipients.Encrypt(&sealed)), "data")
	for name, c := range map[string]struct {
		text   string
		locked bool
	}{
		"pasted":                 {"\ufeff  \r\n " + key.String() + " \r\n", false},
		"saved by PowerShell":    {must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(key.String() + "\r\n")), false},
		"age, with a passphrase": {locked.String(), true},
		"SSH, with a passphrase": {string(pem.EncodeToMemory(must(ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("open sesame"))))), true},
	} {
		identities, err := parseIdentities([]byte(c.text), func() (string, error) { return "open sesame", nil })
		if plain, readErr := io.ReadAll(identities.Decrypt(bytes.NewReader(sealed.Bytes()))); string(plain) != "data" {
			t.Errorf("%s: %v, %v", name, err, readErr)
		}
		if _, err := parseIdentities([]byte(c.text), func() (string, error) { return "wrong", nil }); errors.Is(err, errPassphrase) != c.locked {
			t.Errorf("%s, with a wrong passphrase: %v", name, err)
		}
	}
}

func FuzzKeyFilesAreNeverQuoted(f *testing.F) {
	f.Add("AGE-SECRET-KEY-1HUNTER2")
	f.Add("-----BEGIN HUNTER2")
	f.Add("ssh-ed25519 HUNTER2")
	f.Fuzz(func(t *testing.T, text string) {
		_, err := parseIdentities([]byte(text), func() (string, error) { return "", errPassphrase })
		if err = errors.Join(err, new(Recipients).add(text)); err == nil || strings.Contains(err.Error(), "HUNTER2") {
			t.Errorf("got %v", err)
		}
	})
}
