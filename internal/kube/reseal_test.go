package kube

import (
	"bytes"
	"errors"
	"slices"
	"testing"
)

func TestReseal(t *testing.T) {
	plain := []byte("k8s\x00another object")
	for _, provider := range []string{"aescbc", "aesgcm", "secretbox"} {
		ring, _ := ParseKeyring(configuration(provider, "key:1", rightKey))
		reseal := func(salt string) []byte {
			value, err := ring.Reseal(secretPath, seal(provider, "key:1"), plain, salt)
			if err != nil {
				t.Fatal(err)
			}
			return value
		}
		value := reseal("run")
		if !bytes.HasPrefix(value, []byte("k8s:enc:"+provider+":v1:key:1:")) || bytes.Contains(value, plain) || !bytes.Equal(ring.Plain(secretPath, value), plain) {
			t.Errorf("%s gives %q", provider, value)
		}
		if !bytes.Equal(value, reseal("run")) || bytes.Equal(value, reseal("another run")) {
			t.Errorf("with %s, the bytes do not depend on the salt alone", provider)
		}
		if _, err := (Keyring{}).Reseal(secretPath, value, plain, ""); !errors.Is(err, ErrNoKey) {
			t.Errorf("without the key: %v", err)
		}
	}
}

func TestAKeysIDFollowsItsSecret(t *testing.T) {
	right, _ := ParseKeyring(configuration("aescbc", "same", rightKey))
	wrong, _ := ParseKeyring(configuration("aescbc", "same", wrongKey))
	if slices.Equal(right.IDs(), wrong.IDs()) || !slices.Equal(right.IDs(), right.With().IDs()) {
		t.Errorf("got %v and %v", right.IDs(), wrong.IDs())
	}
}

func TestTheReadingConfigHasEveryKeyAndNoPlugin(t *testing.T) {
	ring, _ := ParseKeyring(configuration("aesgcm", "key", rightKey))
	text, err := ring.ReadingConfig()
	if err != nil || bytes.Contains(text, []byte("kms")) {
		t.Errorf("got %s, %v", text, err)
	}
	checkOpens(t, text, seal("aesgcm", "key"), "")
}
