package kube

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"golang.org/x/crypto/nacl/secretbox"
)

const secretPath = "/registry/secrets/default/a"

var rightKey, wrongKey = bytes.Repeat([]byte{1}, 32), bytes.Repeat([]byte{2}, 32)

// seal encrypts a value as the API server does.
func seal(provider, name string) []byte {
	plain := []byte("k8s\x00an object")
	value := []byte("k8s:enc:" + provider + ":v1:" + name + ":")
	nonce := []byte("colons:may:be:in:a:nonce")
	block, _ := aes.NewCipher(rightKey)
	switch provider {
	case "aescbc":
		plain = append(plain, 3, 3, 3) // That fills one block.
		cipher.NewCBCEncrypter(block, nonce[:16]).CryptBlocks(plain, plain)
		return append(append(value, nonce[:16]...), plain...)
	case "aesgcm":
		gcm, _ := cipher.NewGCM(block)
		return gcm.Seal(append(value, nonce[:12]...), nonce[:12], plain, []byte(secretPath))
	}
	return secretbox.Seal(append(value, nonce...), plain, (*[24]byte)(nonce), (*[32]byte)(rightKey))
}

func configuration(provider, name string, key []byte) []byte {
	return fmt.Appendf(nil, `kind: EncryptionConfiguration
resources:
- resources: [secrets]
  providers:
  - kms: {apiVersion: v2, name: vault, endpoint: "unix:///kms.sock", timeout: 3s}
  - %s:
      keys:
      - {name: newer, secret: %s}
      - {name: %q, secret: %s}
  - identity: {}
`, provider, base64.StdEncoding.EncodeToString(wrongKey), name, base64.StdEncoding.EncodeToString(key))
}

func checkOpens(t *testing.T, config, value []byte, want string) {
	t.Helper()
	ring, err := ParseKeyring(config)
	sealed, ok := ParseSealed(secretPath, value)
	if err != nil || !ok {
		t.Fatalf("got %v and %t", err, ok)
	}
	if err := ring.Opens(sealed); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%.50q: got %v; want %q", value, err, want)
	}
}

func TestKeyringNamesTheLineThatIsNotYAML(t *testing.T) {
	if _, err := ParseKeyring([]byte("resources:\n\t- secret: c2VjcmV0\n")); err == nil || err.Error() != "line 2 is not valid YAML" {
		t.Errorf("got %v", err)
	}
}

func TestKeyringOpens(t *testing.T) {
	for _, provider := range []string{"aescbc", "aesgcm", "secretbox"} {
		for _, name := range []string{"key1", "key-2024-05-01T10:00:00Z"} {
			value := seal(provider, name)
			checkOpens(t, configuration(provider, name, rightKey), value, "")
			right, _ := ParseKeyring(configuration(provider, name, rightKey))
			wrong, _ := ParseKeyring(configuration(provider, name, wrongKey))
			if plain, err := wrong.With(right).Decrypt(secretPath, value); string(plain) != "k8s\x00an object" {
				t.Errorf("%s: got %q, %v", provider, plain, err)
			}
			checkOpens(t, configuration(provider, name, wrongKey), value, "a different key")
			checkOpens(t, configuration(provider, name, rightKey[:5]), value, "a different key")
			checkOpens(t, configuration(provider, name, rightKey), value[:len(value)-20], "a different key")
			checkOpens(t, configuration(provider, "key", rightKey), value, "no such key")
			checkOpens(t, nil, value, "no such key")
		}
	}
	config := configuration("aescbc", "key1", rightKey)
	checkOpens(t, config, seal("aesgcm", "key1"), "no such key")
	checkOpens(t, config, []byte("k8s:enc:kms:v2:vault:opaque"), "")
	checkOpens(t, config, []byte("k8s:enc:kms:v2:another:opaque"), "no such key")
}

func TestABrokenConfigurationIsNotQuoted(t *testing.T) {
	_, err := ParseKeyring([]byte("resources: *hunter2"))
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}

func FuzzKeyring(f *testing.F) {
	for _, provider := range []string{"aescbc", "aesgcm", "secretbox"} {
		f.Add(configuration(provider, "key1", rightKey), seal(provider, "key1"))
	}
	f.Fuzz(func(t *testing.T, config, value []byte) {
		sealed, ok := ParseSealed(secretPath, value)
		if !ok {
			return
		}
		if !bytes.HasPrefix(value, []byte("k8s:enc:"+sealed.Provider+":")) || !bytes.HasSuffix(value, append([]byte(":"+sealed.Name+":"), sealed.Ciphertext...)) {
			t.Fatalf("%q became %+v", value, sealed)
		}
		if ring, err := ParseKeyring(config); ring.Opens(sealed) == nil && err != nil {
			t.Fatal("a configuration that was refused opens a value")
		}
	})
}
