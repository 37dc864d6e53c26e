package nodes

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"
)

var secondFactor = []string{"KbdInteractiveAuthentication yes", "AuthenticationMethods publickey,keyboard-interactive"}

// answering gives the answers in turn, and then repeats the last. It returns the questions.
func (o *operator) answering(answers ...string) *[]string {
	questions := new([]string)
	o.Answer = func(question string, echo bool) (string, error) {
		if *questions = append(*questions, question); echo {
			o.t.Errorf("%q would be echoed", question)
		}
		return answers[min(len(*questions), len(answers))-1], nil
	}
	return questions
}

func TestJumpHostThatAsks(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings []string
		blame    string
	}{
		"password":      {[]string{"PasswordAuthentication yes", "PubkeyAuthentication no"}, "wants a password"},
		"second factor": {secondFactor, "wants a second factor"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t)
			master, bastion := o.known(), o.withAccount("sh", c.settings...)
			o.Jump = "core@" + bastion.address()
			refused := func(words ...string) {
				t.Helper()
				_, err := o.try(master.address())
				wantError(t, err, append(words, "jump host: log in to "+bastion.address())...)
				equal(t, strings.Contains(err.Error(), "check the user and the key") || strings.Contains(err.Error(), "a slip"), false)
			}
			if name == "second factor" {
				refused(`asks "Password:"`, "no terminal")
			} else {
				refused(c.blame, "no terminal")
			}
			questions := o.answering("a slip")
			o.configure("BatchMode yes")
			refused(c.blame, "BatchMode")
			equal(t, len(*questions), 0)
			o.configure()
			refused("does not accept the password or code")
			equal(t, len(*questions), 3)

			// Masters that are reached at once, or later, cost no further question.
			questions = o.answering("a slip", accountPassword)
			d := o.dialer()
			connect := func() {
				node, err := d.Connect(t.Context(), master.address())
				if err != nil {
					t.Error(err)
					return
				}
				_ = node.Close()
			}
			var group sync.WaitGroup
			for range 3 {
				group.Go(connect)
			}
			group.Wait()
			connect()
			equal(t, strings.Join(*questions, "|"), "(core@127.0.0.1) Password: |(core@127.0.0.1) Password: ")
		})
	}
}

func TestRefusedKeyIsStillBlamed(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.withAccount("sh", "PasswordAuthentication yes")
	o.KeyFile = newKey(t)
	o.refused("core@"+s.address(), "does not accept any offered key", "would also take a password")
	o.Answer = func(string, bool) (string, error) { return "", errors.New("interrupted") }
	o.refused("core@"+s.address(), "interrupted")
	o.answering(accountPassword)
	o.asCore(s)
}

func TestAnswerOutlastsTheRequestThatReconnects(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.withAccount("sh", secondFactor...)
	ctx, giveUp := context.WithCancel(t.Context())
	asked := 0
	o.Answer = func(string, bool) (string, error) {
		if asked++; asked == 2 {
			giveUp()
			time.Sleep(100 * time.Millisecond)
		}
		return accountPassword, nil
	}
	node := o.asCore(s)
	connection := node.transport.(*sshTransport)
	client, err := connection.existing(0)
	must(t, err)
	connection.drop(client)
	_, err = node.Run(ctx, Command{Script: ":"})
	wantIs(t, err, context.Canceled)
	run(t, node, ":")
	equal(t, asked, 2)
}
