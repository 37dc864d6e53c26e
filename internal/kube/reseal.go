package kube

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/crypto/nacl/secretbox"
)

// Reseal encrypts a key's new value as its old one is. The nonce is a keyed hash of the salt and the value, so the same input gives the same bytes:
// members whose data is built at different times must still agree.
func (k Keyring) Reseal(key string, old, plain []byte, salt string) ([]byte, error) {
	s, isSealed := ParseSealed(key, old)
	if !isSealed {
		return plain, nil
	}
	opened, secret, _ := k.decrypt(s)
	if opened == nil {
		return nil, fmt.Errorf("the value is encrypted with %.80s, and %w", s.KeyName(), ErrNoKey)
	}
	hash := hmac.New(sha256.New, secret)
	_, _ = fmt.Fprintf(hash, "%q %q %q", salt, key, plain)
	nonce, prefix := hash.Sum(nil), k.prefixOf(s, secret, old)
	if s.Provider == "secretbox" {
		return secretbox.Seal(append(prefix, nonce[:24]...), plain, (*[24]byte)(nonce), (*[32]byte)(secret)), nil
	}
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, err
	}
	if s.Provider == "aescbc" {
		padding := aes.BlockSize - len(plain)%aes.BlockSize
		padded := slices.Concat(plain, bytes.Repeat([]byte{byte(padding)}, padding))
		cipher.NewCBCEncrypter(block, nonce[:aes.BlockSize]).CryptBlocks(padded, padded)
		return slices.Concat(prefix, nonce[:aes.BlockSize], padded), nil
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil, err
	}
	nonce = nonce[:gcm.NonceSize()]
	return gcm.Seal(append(prefix, nonce...), nonce, plain, []byte(key)), nil
}

// prefixOf returns the start of a sealed value, up to the end of its key's name, which may contain colons.
func (k Keyring) prefixOf(s Sealed, secret, value []byte) (prefix []byte) {
	for name, secrets := range k.secrets {
		_, keyName, _ := strings.Cut(name, "/")
		candidate := fmt.Appendf(nil, "k8s:enc:%s:%s:%s:", s.Provider, s.Version, keyName)
		hasSecret := slices.ContainsFunc(secrets, func(known []byte) bool { return bytes.Equal(known, secret) })
		if hasSecret && bytes.HasPrefix(value, candidate) && len(candidate) > len(prefix) {
			prefix = candidate
		}
	}
	return prefix
}

// IDs names each key together with a short hash of its secret, since a name can stay while the secret changes. The hash of a random key reveals nothing.
func (k Keyring) IDs() (ids []string) {
	for name, secrets := range k.secrets {
		for _, secret := range secrets {
			sum := sha256.Sum256(append([]byte("etcd-restore key ID\x00"), secret...))
			ids = append(ids, fmt.Sprintf("%s#%x", strings.ReplaceAll(name, " ", "_"), sum[:6]))
		}
	}
	slices.Sort(ids)
	return ids
}

// ReadingConfig returns an EncryptionConfiguration with which an API server reads every type with every key. It names no KMS plugin.
func (k Keyring) ReadingConfig() ([]byte, error) {
	providers := []map[string]any{{"identity": map[string]any{}}}
	for _, name := range slices.Sorted(maps.Keys(k.secrets)) {
		provider, keyName, _ := strings.Cut(name, "/")
		for _, secret := range k.secrets[name] {
			if provider != "kms" {
				providers = append(providers, map[string]any{provider: map[string]any{"keys": []map[string]any{{"name": keyName, "secret": secret}}}})
			}
		}
	}
	return json.Marshal(map[string]any{
		"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration",
		"resources": []map[string]any{{"resources": []string{"*.*"}, "providers": providers}},
	})
}
