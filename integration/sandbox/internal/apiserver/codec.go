package apiserver

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"errors"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

type object interface {
	metav1.Object
	runtime.Object
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

type resource struct {
	apiVersion, kind string
	prefix           string // of its keys in etcd, below the server's
	namespaced       bool
	empty            func() object
}

var resources = map[string]resource{
	"nodes":      {"v1", "Node", "/minions/", false, func() object { return &corev1.Node{} }},
	"namespaces": {"v1", "Namespace", "/namespaces/", false, func() object { return &corev1.Namespace{} }},
	"configmaps": {"v1", "ConfigMap", "/configmaps/", true, func() object { return &corev1.ConfigMap{} }},
	"secrets":    {"v1", "Secret", "/secrets/", true, func() object { return &corev1.Secret{} }},
	"leases":     {"coordination.k8s.io/v1", "Lease", "/leases/", true, func() object { return &coordinationv1.Lease{} }},
}

// magic starts every protobuf value that Kubernetes stores.
const magic = "k8s\x00"

func encode(r resource, o object) ([]byte, error) {
	raw, err := o.Marshal()
	if err != nil {
		return nil, err
	}
	envelope := runtime.Unknown{TypeMeta: runtime.TypeMeta{APIVersion: r.apiVersion, Kind: r.kind}, Raw: raw}
	value, err := envelope.Marshal()
	return append([]byte(magic), value...), err
}

// Decode reads an unencrypted value from etcd into a Kubernetes object.
func Decode(value []byte, into interface{ Unmarshal([]byte) error }) error {
	value, ok := bytes.CutPrefix(value, []byte(magic))
	if !ok {
		return errors.New("the stored value is not a Kubernetes object")
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(value); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}

// Keys encrypt Secrets at rest, as the aescbc provider does. The first one writes.
type Keys []struct {
	Name   string
	Secret []byte
}

// ParseKeys returns the aescbc keys in an EncryptionConfiguration.
func ParseKeys(config []byte) (Keys, error) {
	var parsed struct {
		Resources []struct {
			Providers []struct{ AESCBC struct{ Keys Keys } }
		}
	}
	if err := yaml.Unmarshal(config, &parsed); err != nil {
		return nil, err
	}
	var keys Keys
	for _, r := range parsed.Resources {
		for _, p := range r.Providers {
			keys = append(keys, p.AESCBC.Keys...)
		}
	}
	return keys, nil
}

func keyPrefix(name string) []byte { return []byte("k8s:enc:aescbc:v1:" + name + ":") }

func (keys Keys) encrypt(value []byte) ([]byte, error) {
	if len(keys) == 0 {
		return value, nil
	}
	block, err := aes.NewCipher(keys[0].Secret)
	if err != nil {
		return nil, err
	}
	padding := aes.BlockSize - len(value)%aes.BlockSize
	value = append(value, bytes.Repeat([]byte{byte(padding)}, padding)...)
	iv := []byte(rand.Text()[:aes.BlockSize])
	cipher.NewCBCEncrypter(block, iv).CryptBlocks(value, value)
	return append(append(keyPrefix(keys[0].Name), iv...), value...), nil
}

func (keys Keys) decrypt(value []byte) ([]byte, error) {
	if !bytes.HasPrefix(value, []byte("k8s:enc:")) {
		return value, nil
	}
	for _, key := range keys {
		if sealed, ok := bytes.CutPrefix(value, keyPrefix(key.Name)); ok {
			return decryptCBC(key.Secret, sealed)
		}
	}
	return nil, errors.New("no matching prefix found")
}

func decryptCBC(key, sealed []byte) ([]byte, error) {
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	if len(sealed) < 2*aes.BlockSize || len(sealed)%aes.BlockSize != 0 {
		return nil, fmt.Errorf("%d bytes is not a whole number of blocks", len(sealed))
	}
	plain := make([]byte, len(sealed)-aes.BlockSize)
	cipher.NewCBCDecrypter(block, sealed[:aes.BlockSize]).CryptBlocks(plain, sealed[aes.BlockSize:])
	padding := plain[len(plain)-1]
	plain, ok := bytes.CutSuffix(plain, bytes.Repeat([]byte{padding}, int(padding)))
	if !ok || padding == 0 {
		return nil, errors.New("invalid padding on input")
	}
	return plain, nil
}
