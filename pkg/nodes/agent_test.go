package nodes

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// To its clients, an agent that asks for a confirmation is the same as one that waits for a touch.
func TestAgentThatWaitsForAPerson(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	s := o.known()
	socket, askpass := agentSocket(t), t.TempDir()+"/askpass"
	// Only the first signature is slow, and the other login must not give up on the agent meanwhile.
	write(t, askpass, "#!/bin/sh\n! mkdir \"$0.asked\" || sleep 4")
	startAgentWith(t, []string{"SSH_ASKPASS=" + askpass, "SSH_ASKPASS_REQUIRE=force"}, socket, "-c", o.key)
	o.KeyFile, o.Timeout = "", 3*time.Second
	o.configure("IdentityAgent " + socket)
	d := o.dialer()
	var group sync.WaitGroup
	for i := range 2 {
		group.Go(func() {
			for _, err := os.Stat(askpass + ".asked"); i == 1 && err != nil && !t.Failed(); _, err = os.Stat(askpass + ".asked") {
				time.Sleep(10 * time.Millisecond)
			}
			if node, err := d.Connect(t.Context(), s.address()); err != nil {
				t.Error(err)
			} else {
				_ = node.Close()
			}
		})
	}
	group.Wait()
	equal(t, strings.Contains(strings.Join(o.warnings, ""), "Waiting for the SSH agent"), true)

	write(t, askpass, "#!/bin/sh\nexit 1")
	o.refused(s.address(), "the SSH agent does not sign")
}
