package nodes

import (
	"context"
	"fmt"
	"net"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// sharedAgent is the one connection to the SSH agent, shared by all SSH connections.
type sharedAgent struct {
	net.Conn
	client agent.Agent
}

func (a *sharedAgent) signers(timeout time.Duration) ([]ssh.Signer, error) {
	stuck := time.AfterFunc(timeout, func() { _ = a.Close() })
	defer stuck.Stop()
	return a.client.Signers()
}

// agentSigners lists the agent's keys. The caller holds d.asking.
func (d *Dialer) agentSigners(ctx context.Context, t target, clock *loginClock) []ssh.Signer {
	shared, keys := d.listAgent(t.agent)
	for i, key := range keys {
		keys[i] = wrappedKey{key, func(sign func() error) error {
			// An agent that waits for a touch answers nobody else, so nothing may ask it meanwhile.
			defer clock.hold()()
			d.asking.Lock()
			defer d.asking.Unlock()
			return d.awaitAgent(ctx, t, clock, shared, sign)
		}}
	}
	return keys
}

func (d *Dialer) listAgent(socket string) (*sharedAgent, []ssh.Signer) {
	if socket == "" {
		return nil, nil
	}
	if shared := d.agents[socket]; shared != nil {
		if signers, err := shared.signers(d.options.Timeout); err == nil {
			return shared, signers
		}
		_ = shared.Close() // The agent may have been restarted.
		delete(d.agents, socket)
	}
	conn, err := net.DialTimeout("unix", socket, d.options.Timeout)
	if err != nil {
		d.warn("the SSH agent does not answer: %v", err)
		return nil, nil
	}
	shared := &sharedAgent{Conn: conn, client: agent.NewClient(conn)}
	signers, err := shared.signers(d.options.Timeout)
	if err != nil {
		d.warn("the SSH agent does not list its keys: %v", err)
		_ = conn.Close()
		return nil, nil
	}
	d.agents[socket] = shared
	return shared, signers
}

// awaitAgent gives a person the time to touch a key or to confirm its use, and tells them that it is wanted.
func (d *Dialer) awaitAgent(ctx context.Context, t target, clock *loginClock, shared *sharedAgent, sign func() error) error {
	signed := make(chan error, 1)
	go func() { signed <- sign() }()
	slow, tooSlow := time.After(time.Second), time.After(personTimeout)
	for {
		select {
		case err := <-signed:
			if err != nil {
				return fmt.Errorf("the server accepts a key, and the SSH agent does not sign with it; its touch or confirmation may have been missed: %w", err)
			}
			return nil
		case <-slow:
			clock.attend()
			message := fmt.Sprintf("Waiting for the SSH agent, to log in to %s. It may want a touch or a confirmation.", t.host)
			if d.options.Attach == nil {
				d.warn("%s", message)
			} else if screen, err := d.options.Attach(message, nil); err == nil {
				defer screen.Close()
			}
		case <-tooSlow:
			_ = shared.Close()
			<-signed
			return fmt.Errorf("the SSH agent did not sign within %s; it may have wanted a touch or a confirmation", personTimeout)
		case <-ctx.Done():
			_ = shared.Close()
			<-signed
			return context.Cause(ctx)
		}
	}
}
