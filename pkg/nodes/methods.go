package nodes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/ssh"
)

// The names of the authentication methods, as in sshd's AuthenticationMethods.
const (
	byKey       = "publickey"
	byQuestions = "keyboard-interactive"
	byPassword  = "password"
)

// loginMethods lists the methods that the configuration allows, in the order to try them.
func loginMethods(s settings) []string {
	switches := map[string]string{byKey: "PubkeyAuthentication", byQuestions: "KbdInteractiveAuthentication", byPassword: "PasswordAuthentication"}
	preferred := cmp.Or(s.first("PreferredAuthentications"), byKey+","+byQuestions+","+byPassword)
	return slices.DeleteFunc(strings.Split(preferred, ","), func(method string) bool {
		if switches[method] == "" {
			return true
		}
		value := strings.ToLower(s.first(switches[method]))
		return value == "no" || value == "false"
	})
}

// passwordPrompts is how often a password may be asked for.
func passwordPrompts(s settings) int {
	if strings.EqualFold(s.first("BatchMode"), "yes") {
		return 0
	}
	if prompts, err := strconv.Atoi(s.first("NumberOfPasswordPrompts")); err == nil {
		return prompts
	}
	return 3
}

// authenticator chooses the methods of one login, and remembers enough to say which of them failed.
type authenticator struct {
	dialer *Dialer
	target target
	clock  *loginClock

	noKeys   error // why no key was offered
	answered bool  // whether the user has answered since the last method that succeeded
	passed   int   // how many methods have succeeded
	failure  error // ends the login
}

// next is the library's AuthCallback.
func (a *authenticator) next(ctx context.Context, state *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	if a.failure != nil {
		return nil, a.failure
	}
	if len(state.PartialSuccessMethods) > a.passed {
		a.passed, a.answered = len(state.PartialSuccessMethods), false
	}
	for _, method := range a.target.methods {
		failures := count(state.TriedMethods, method)
		switch {
		case !slices.Contains(state.AllowedMethods, method):
		case method == byKey && failures == 0:
			if keys := a.keys(ctx); len(keys) > 0 {
				return ssh.PublicKeys(keys...), nil
			}
			if a.failure != nil {
				return nil, a.failure
			}
		case method == byKey || failures >= a.target.prompts:
		// A second factor may ask nothing, and only wait for an approval.
		case method == byQuestions && (a.canAsk() || a.passed > 0 && failures == 0):
			a.clock.extend()
			return ssh.KeyboardInteractive(a.answerAll), nil
		case method == byPassword && a.canAsk():
			a.clock.extend()
			return ssh.PasswordCallback(func() (string, error) { return a.answer("", "Password: ", false) }), nil
		}
	}
	a.failure = a.explain(state)
	return nil, a.failure
}

func count(list []string, item string) (n int) {
	for _, other := range list {
		if other == item {
			n++
		}
	}
	return n
}

func (a *authenticator) canAsk() bool { return a.dialer.options.Answer != nil }

func (a *authenticator) keys(ctx context.Context) []ssh.Signer {
	keys, err := a.dialer.signers(ctx, a.target, a.clock)
	if errors.Is(err, errNoKey) {
		a.noKeys = err
	} else if err != nil {
		a.failure = err
	}
	for i, key := range keys {
		// The library would forget a key's error, and the server would get the blame.
		keys[i] = wrappedKey{key, func(sign func() error) error {
			a.failure = sign()
			return a.failure
		}}
	}
	return keys
}

func (a *authenticator) answerAll(name, instruction string, questions []string, echoes []bool) ([]string, error) {
	introduction := strings.TrimSpace(name + "\n" + instruction)
	if len(questions) == 0 && introduction != "" {
		defer a.clock.hold()()
		a.dialer.asking.Lock()
		defer a.dialer.asking.Unlock()
		a.dialer.warn("%s says: %s", a.target.hostPort(), introduction)
	}
	answers := make([]string, len(questions))
	for i, question := range questions {
		var err error
		if answers[i], err = a.answer(introduction, question, echoes[i]); err != nil {
			return nil, err
		}
		introduction = ""
	}
	return answers, nil
}

func (a *authenticator) answer(introduction, question string, echo bool) (string, error) {
	if !a.canAsk() {
		a.failure = fmt.Errorf("the server asks %q, %s", strings.TrimSpace(question), noTerminal)
		return "", a.failure
	}
	// As in ssh, the last line names who asks, so that a server cannot pass for sudo or for another host.
	text := strings.TrimLeft(introduction+"\n"+strings.TrimRight(question, "\r\n"), "\n")
	last := strings.LastIndex(text, "\n") + 1
	text = fmt.Sprintf("%s(%s@%s) %s", text[:last], a.target.user, a.target.host, text[last:])

	defer a.clock.hold()()
	a.clock.attend()
	a.dialer.asking.Lock()
	defer a.dialer.asking.Unlock()
	answer, err := a.dialer.options.Answer(text, echo)
	a.answered, a.failure = true, err
	return answer, err
}

const noTerminal = "and there is no terminal to ask on; run on a terminal, or open a ControlMaster to this host with ssh first"

// explain says why no method is left.
func (a *authenticator) explain(state *ssh.ClientAuthContext) error {
	user, wanted := a.target.user, strings.Join(state.AllowedMethods, " or ")
	asks := func(method string) bool { return method == byQuestions || method == byPassword }
	wouldAsk := slices.ContainsFunc(state.AllowedMethods, asks)
	cannotAsk := noTerminal
	if a.target.prompts == 0 || !slices.ContainsFunc(state.AllowedMethods, func(m string) bool { return asks(m) && slices.Contains(a.target.methods, m) }) {
		cannotAsk = "and the SSH configuration forbids asking for it; check BatchMode, PreferredAuthentications and the like"
	} else if a.canAsk() {
		cannotAsk = "but asks no question; check the server's PAM configuration"
	}
	keyProblem := a.noKeys
	if slices.Contains(state.TriedMethods, byKey) {
		keyProblem = fmt.Errorf("the server does not accept any offered key for the user %q; check the user and the key", user)
	}
	switch {
	case a.answered:
		return fmt.Errorf("the server does not accept the password or code that was given for the user %q", user)
	case a.passed > 0 && slices.Contains(state.TriedMethods, byQuestions):
		return fmt.Errorf("the server does not accept the second factor of the user %q", user)
	case a.passed > 0 && wouldAsk:
		return fmt.Errorf("the server accepts the user %q by %s, and then wants a second factor, %s", user, state.PartialSuccessMethods[0], cannotAsk)
	case keyProblem != nil && wouldAsk:
		return fmt.Errorf("%w. The server would also take a password, %s", keyProblem, cannotAsk)
	case keyProblem != nil:
		return keyProblem
	case wouldAsk:
		return fmt.Errorf("the server wants a password for the user %q, %s", user, cannotAsk)
	}
	return fmt.Errorf("the server wants a login by %s, which is not supported or is turned off in the SSH configuration; open a ControlMaster to this host with ssh first", wanted)
}
