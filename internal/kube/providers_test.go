package kube

import (
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

func TestEachTypeIsReadWithItsOwnProviders(t *testing.T) {
	key := "{aescbc: {keys: [{name: key1, secret: " + base64.StdEncoding.EncodeToString(rightKey) + "}]}}"
	sealed, _ := ParseSealed(secretPath, seal("aescbc", "key1"))
	for _, c := range []struct {
		entries          string
		plain, encrypted error
	}{
		{"", nil, ErrKeyMissing},
		{"{resources: [secrets], providers: [KEY, {identity: {}}]}", nil, nil},
		{"{resources: [secrets], providers: [KEY]}", ErrNoIdentity, nil},
		{"{resources: [configmaps], providers: [KEY]}", nil, ErrKeyUnused},
		{"{resources: ['*.*'], providers: [KEY]}", ErrNoIdentity, nil},
		{"{resources: ['*.'], providers: [KEY]}", ErrNoIdentity, nil},
		{"{resources: ['*.apps'], providers: [KEY]}", nil, ErrKeyUnused},
		{"{resources: [secrets], providers: [{identity: {}}]}, {resources: ['*.*'], providers: [KEY]}", nil, ErrKeyUnused},
		{"{resources: [secrets], providers: [{identity: {}}]}, {resources: [secrets], providers: [KEY]}", nil, nil},
	} {
		ring, err := ParseKeyring([]byte("resources: [" + strings.ReplaceAll(c.entries, "KEY", key) + "]"))
		secrets := schema.GroupResource{Resource: "secrets"}
		plain, encrypted := ring.Reads(Sample{Type: secrets}), ring.Reads(Sample{Type: secrets, Sealed: &sealed})
		if err != nil || ring.CheckOrder() != nil || !errors.Is(plain, c.plain) || !errors.Is(encrypted, c.encrypted) {
			t.Errorf("%s: a plain Secret gives %v, and an encrypted one %v (%v)", c.entries, plain, encrypted, err)
		}
	}
	if ring, _ := ParseKeyring([]byte("resources: [{resources: ['*.*']}, {resources: [secrets]}]")); ring.CheckOrder() == nil {
		t.Error("a type after its wildcard is accepted")
	}
}
