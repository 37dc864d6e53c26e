package shell

import (
	"math/rand"
	"os/exec"
	"strings"
	"testing"
	"testing/quick"
)

func TestShellSplitsAQuotedLineIntoTheSameWords(t *testing.T) {
	t.Parallel()
	// Random text would seldom hold anything that a shell cares about.
	const alphabet = "ab0-=/.,:@+%~#!$&*?;|<>(){}[]^'\"`\\ \t\r\n\x01\x7f\x81\xff"
	property := func(picks [][]byte) bool {
		words := []string{"first"}
		for _, pick := range picks {
			word := pick[:len(pick)%6]
			for i := range word {
				word[i] = alphabet[int(word[i])%len(alphabet)]
			}
			words = append(words, string(word))
		}
		sh := exec.Command("sh", "-c", `printf '%s\0' `+Quote(words...))
		sh.Dir = t.TempDir()
		out, err := sh.Output()
		return err == nil && string(out) == strings.Join(words, "\x00")+"\x00"
	}
	if err := quick.Check(property, &quick.Config{MaxCount: 100, Rand: rand.New(rand.NewSource(1))}); err != nil {
		t.Fatal(err)
	}
}
