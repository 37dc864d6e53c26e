package kube

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"golang.org/x/crypto/nacl/secretbox"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// Sealed is a value that is encrypted at rest.
type Sealed struct {
	Key        string // in etcd
	Provider   string
	Version    string
	Name       string // of the encryption key, or of the KMS plugin
	Ciphertext []byte
}

// KeyName is how an operator would name the encryption key.
func (s Sealed) KeyName() string { return s.Provider + "/" + s.Name }

// ParseSealed recognises "k8s:enc:PROVIDER:VERSION:NAME:" at the start of a value.
func ParseSealed(key string, value []byte) (Sealed, bool) {
	rest, ok := bytes.CutPrefix(value, []byte("k8s:enc:"))
	fields := bytes.SplitN(rest, []byte(":"), 4)
	if !ok || len(fields) != 4 {
		return Sealed{}, false
	}
	return Sealed{Key: key, Provider: string(fields[0]), Version: string(fields[1]), Name: string(fields[2]), Ciphertext: fields[3]}, true
}

// Keyring is the keys in an API server's encryption configuration. The zero value holds none.
type Keyring struct {
	// Writes names the keys that new values are encrypted with, as Sealed.KeyName does.
	Writes []string
	// secrets are by key name. A KMS plugin has its API version in place of a secret.
	secrets map[string][][]byte
	// entries say which types each key is for. A keyring that is joined from several has none.
	entries []providers
}

var yamlLine = regexp.MustCompile(`^error converting YAML to JSON: yaml: line (\d{1,7}):`)

// ParseKeyring reads an EncryptionConfiguration.
func ParseKeyring(text []byte) (Keyring, error) {
	var config struct {
		Resources []struct {
			Resources []string
			Providers []map[string]struct {
				Name, APIVersion string
				Keys             []struct {
					Name   string
					Secret []byte
				}
			}
		}
	}
	// The parser's error could quote a key, so only its line is passed on.
	if err := yaml.Unmarshal(text, &config); err != nil {
		if line := yamlLine.FindStringSubmatch(err.Error()); line != nil {
			return Keyring{}, fmt.Errorf("line %s is not valid YAML", line[1])
		}
		return Keyring{}, errors.New("the file is not a valid EncryptionConfiguration; check that its keys are in base64")
	}
	ring := Keyring{secrets: map[string][][]byte{}}
	for _, resource := range config.Resources {
		entry := providers{keys: Keyring{secrets: map[string][][]byte{}}}
		add := func(name string, secret []byte) {
			ring.secrets[name] = append(ring.secrets[name], secret)
			entry.keys.secrets[name] = append(entry.keys.secrets[name], secret)
		}
		for _, name := range resource.Resources {
			entry.types = append(entry.types, schema.ParseGroupResource(name))
		}
		for i, listed := range resource.Providers {
			for provider, settings := range listed {
				if i == 0 && len(settings.Keys) > 0 {
					ring.Writes = append(ring.Writes, provider+"/"+settings.Keys[0].Name)
				}
				entry.identity = entry.identity || provider == "identity"
				if provider == "kms" {
					add(provider+"/"+settings.Name, []byte(cmp.Or(settings.APIVersion, "v1")))
				}
				for _, key := range settings.Keys {
					add(provider+"/"+key.Name, key.Secret)
				}
			}
		}
		ring.entries = append(ring.entries, entry)
	}
	return ring, nil
}

// With returns a keyring that can also decrypt with the others' keys.
func (k Keyring) With(others ...Keyring) Keyring {
	joined := Keyring{Writes: k.Writes, secrets: map[string][][]byte{}}
	for _, ring := range append(others, k) {
		for name, secrets := range ring.secrets {
			for _, secret := range secrets {
				if !slices.ContainsFunc(joined.secrets[name], func(known []byte) bool { return bytes.Equal(known, secret) }) {
					joined.secrets[name] = append(joined.secrets[name], secret)
				}
			}
		}
	}
	return joined
}

// Empty reports whether the keyring names no key and no plugin.
func (k Keyring) Empty() bool { return len(k.secrets) == 0 }

// Opens returns nil if the keyring can decrypt the value. For KMS, only the plugin's name can be compared.
func (k Keyring) Opens(s Sealed) error {
	_, _, err := k.decrypt(s)
	return err
}

// ErrNoKey marks a value that the right encryption configuration would decrypt.
var ErrNoKey = errors.New("none of the available encryption keys decrypts it")

// ErrKMS marks a value that no file has the key for.
var ErrKMS = errors.New("only an API server with that plugin can read it")

// Decrypt returns a value from etcd as it was before any encryption at rest.
func (k Keyring) Decrypt(key string, value []byte) ([]byte, error) {
	s, isSealed := ParseSealed(key, value)
	if !isSealed {
		return value, nil
	}
	if s.Provider == "kms" {
		return nil, fmt.Errorf("the value is encrypted through the KMS plugin %.60q, whose key never leaves the key service; %w", s.Name, ErrKMS)
	}
	plain, _, err := k.decrypt(s)
	if err != nil {
		return nil, fmt.Errorf("the value is encrypted with %.80s, and %w", s.KeyName(), ErrNoKey)
	}
	return plain, nil
}

// Plain is Decrypt for a caller that makes do with what it can read. It returns the value as it is if no key decrypts it.
func (k Keyring) Plain(key string, value []byte) []byte {
	if plain, err := k.Decrypt(key, value); err == nil {
		return plain
	}
	return value
}

// Unseal returns the decrypted value and a fingerprint of the secret that decrypted it, or nothing.
func (k Keyring) Unseal(s Sealed) (plain []byte, fingerprint string) {
	plain, secret, _ := k.decrypt(s)
	if plain == nil {
		return nil, ""
	}
	sum := sha256.Sum256(secret)
	return plain, string(sum[:])
}

func (k Keyring) decrypt(s Sealed) (plain, secret []byte, err error) {
	err = ErrKeyMissing
	// A key's name may contain colons, such as in a timestamp, so only the keyring can tell where the name ends.
	named := append([]byte(s.KeyName()+":"), s.Ciphertext...)
	for name, secrets := range k.secrets {
		ciphertext, found := bytes.CutPrefix(named, []byte(name+":"))
		if !found {
			continue
		}
		sealed := Sealed{Key: s.Key, Provider: s.Provider, Ciphertext: ciphertext}
		if s.Provider == "kms" {
			if slices.ContainsFunc(secrets, func(version []byte) bool { return string(version) == s.Version }) {
				return nil, nil, nil
			}
			continue
		}
		for _, secret := range secrets {
			if plain := decryptWith(sealed, secret); isObject(plain) {
				return plain, secret, nil
			}
		}
		err = ErrKeyDiffers
	}
	return nil, nil, err
}

// isObject reports whether plain starts like a protobuf, JSON or CBOR object.
func isObject(plain []byte) bool {
	return slices.ContainsFunc([]string{"k8s\x00", `{"`, "\xd9\xd9\xf7"}, func(start string) bool { return bytes.HasPrefix(plain, []byte(start)) })
}

// decryptWith returns nil or random bytes if the key is wrong.
func decryptWith(s Sealed, secret []byte) []byte {
	data := s.Ciphertext
	if s.Provider == "secretbox" {
		if len(secret) != 32 || len(data) < 24 {
			return nil
		}
		plain, _ := secretbox.Open(nil, data[24:], (*[24]byte)(data), (*[32]byte)(secret))
		return plain
	}
	block, err := aes.NewCipher(secret)
	if err != nil || len(data) < 2*aes.BlockSize-4 {
		return nil
	}
	if s.Provider == "aescbc" {
		if len(data)%aes.BlockSize != 0 {
			return nil
		}
		plain := make([]byte, len(data)-aes.BlockSize)
		cipher.NewCBCDecrypter(block, data[:aes.BlockSize]).CryptBlocks(plain, data[aes.BlockSize:])
		padding := plain[len(plain)-1]
		if plain, padded := bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding))); padded && padding > 0 {
			return plain
		}
		return nil
	}
	gcm, err := cipher.NewGCM(block)
	if err != nil {
		return nil
	}
	plain, _ := gcm.Open(nil, data[:gcm.NonceSize()], data[gcm.NonceSize():], []byte(s.Key))
	return plain
}
