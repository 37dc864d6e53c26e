package nodes

import (
	"crypto/ed25519"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	xknownhosts "golang.org/x/crypto/ssh/knownhosts"
)

func FuzzJunkHidesNoHostKey(f *testing.F) {
	key, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	if err != nil {
		f.Fatal(err)
	}
	good := xknownhosts.Line([]string{"master.test"}, key)
	f.Add("@revoked\n|1|x ssh-rsa AAAA\n# comment")
	f.Add(good[:len(good)-5])
	f.Fuzz(func(t *testing.T, junk string) {
		path, err := withoutMalformedLines([]byte(junk + "\n" + good + "\n"))
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = os.Remove(path) }()
		clean, _ := os.ReadFile(path)
		if _, err := xknownhosts.New(path); err != nil || !strings.HasSuffix(string(clean), "\n"+good+"\n") {
			t.Errorf("got %q, %v", clean, err)
		}
	})
}
