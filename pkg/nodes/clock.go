package nodes

import (
	"sync"
	"time"
)

// personTimeout is how long a person may take over a touch or a second factor. It is sshd's default LoginGraceTime.
const personTimeout = 2 * time.Minute

// loginClock ends a login whose server takes too long. The time that a person or a ProxyCommand takes does not count.
type loginClock struct {
	mu       sync.Mutex
	timer    *time.Timer
	limit    time.Duration
	holds    int
	expired  bool
	attended bool
}

func startClock(limit time.Duration, expire func()) *loginClock {
	c := &loginClock{limit: limit}
	c.timer = time.AfterFunc(limit, func() {
		c.mu.Lock()
		c.expired = true
		c.mu.Unlock()
		expire()
	})
	return c
}

// hold stops the clock. Once every hold is released, it starts again from zero.
func (c *loginClock) hold() (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.holds++
	c.timer.Stop()
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.holds--; c.holds == 0 {
			c.timer.Reset(c.limit)
		}
	}
}

// extend allows for a server that waits for a person itself, such as for an approval on a phone.
func (c *loginClock) extend() {
	defer c.hold()()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.limit = max(c.limit, personTimeout)
}

// attend records that the login needed a person.
func (c *loginClock) attend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attended = true
}

func (c *loginClock) wasAttended() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.attended
}

// ranOut returns the limit if the clock has expired, and otherwise 0.
func (c *loginClock) ranOut() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.expired {
		return 0
	}
	return c.limit
}
