package scenarios

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// situation is a fault, and one way through the hints that it provokes.
type situation struct {
	name    string
	masters int
	// provoke brings the fault about, and runs the first command.
	provoke func(*operator)
	// path has the kind of each hint to follow. The last must end in success.
	path []string
	// left is how many masters, from the first, serve in the end. restored is true if they have the backup's data, and not the original.
	left     int
	restored bool
}

// followedKinds are those in the situations' paths. Every scenario checks its hints against them.
var followedKinds = map[string]bool{}

func init() {
	for _, c := range situations() {
		for _, kind := range c.path {
			followedKinds[kind] = true
		}
	}
}

func TestHints(t *testing.T) {
	for _, c := range situations() {
		t.Run(c.name+", then "+strings.Join(c.path, ", "), func(t *testing.T) {
			o := &operator{scene: newScene(t, sandbox.Options{Masters: c.masters})}
			c.provoke(o)
			for _, kind := range c.path {
				o.follow(kind)
			}
			if o.result.ExitCode != 0 {
				t.Fatal("the hints did not lead to the end")
			}
			want := o.original
			if c.restored {
				want = o.backedUp
			}
			o.wantDataOn(want, o.Nodes[:c.left]...)
		})
	}
}

// breakDisk makes every write on a master fail, as on a disk that the kernel has made read-only. It returns the cure.
func (s *scene) breakDisk(n *sandbox.Node) (fix func()) {
	programs := []string{"/usr/local/bin/ln", "/usr/local/bin/mv"}
	for _, program := range programs {
		s.write(n, program, "#!/bin/sh\necho 'Read-only file system' >&2; exit 1\n")
	}
	return func() {
		for _, program := range programs {
			s.check(os.Remove(n.Path(program)))
		}
	}
}

func situations() []situation {
	// The last master's disk breaks in mid-run, and the operator tries verb.
	brokenAfter := func(step, verb string, canBeFixed bool) func(*operator) {
		return func(o *operator) {
			o.crashRestore(after, step)
			if fix := o.breakDisk(o.Nodes[len(o.Nodes)-1]); canBeFixed {
				o.fix = fix
			}
			o.try(verb, "--node", "master-0")
		}
	}
	emptiedAfterRestore := func(o *operator) {
		o.restore(0)
		o.check(o.DestroyData())
		_, err := o.Nodes[0].Data(o.t.Context())
		o.check(err)
		o.try("cleanup", "--node", "master-0")
	}
	blank := func(o *operator, n *sandbox.Node) {
		o.reinstall(n)
		o.program(n, "uname", "echo "+n.Name)
	}
	return []situation{
		{"a broken disk", 3, brokenAfter("swap", "rollback", false), []string{"resume --without"}, 2, true},
		{"a broken disk", 3, brokenAfter("agree", "resume", false), []string{"rollback --without"}, 2, false},
		{"a broken disk on the master that was named", 3, func(o *operator) {
			o.crashRestore(after, "swap")
			o.breakDisk(o.Nodes[2])
			o.try("resume", "--node", "master-2")
		}, []string{"resume --without"}, 2, true},
		{"a disk that is fixed", 2, brokenAfter("swap", "rollback", true), []string{"resume"}, 2, true},
		{"a disk that is fixed", 2, brokenAfter("swap", "resume", true), []string{"rollback"}, 2, false},
		{"a broken disk on one of two", 2, brokenAfter("swap", "resume", false), []string{"restore --without"}, 1, true},
		{"a broken disk before the run", 2, func(o *operator) {
			o.breakDisk(o.Nodes[1])
			o.try(o.restoreArgs()...)
		}, []string{"restore --without"}, 1, true},
		{"a restore that undid itself", 1, func(o *operator) {
			o.OnExec(failOnce(o.steps(), "stage", o.Nodes[0]))
			o.fix = func() { o.OnExec(nil) }
			o.try(o.restoreArgs()...)
		}, []string{"restore"}, 1, true},
		{"a rollback with nothing to do", 1, func(o *operator) {
			o.restore(0)
			o.restore(0)
			o.runVerb(0, "rollback")
			o.try("rollback", "--node", "master-0")
			o.result.Stdout = o.lineWith(o.result.Stdout, "before the restore 1-")
		}, []string{"rollback --run"}, 1, false},
		{"cleanup on an emptied master", 1, emptiedAfterRestore, []string{"status", "rollback --run"}, 1, false},
		{"a blank host that the backup cannot rebuild", 2, func(o *operator) {
			n := o.Nodes[0]
			o.backup = o.Home + "/" + strings.TrimSpace(o.run(0, "backup", "--to", "bare", "--endpoints", n.ClientURL(),
				"--cacert", n.Path(pki+"etcd/ca.crt"), "--cert", n.Path(pki+"etcd/peer.crt"), "--key", n.Path(pki+"etcd/peer.key")).Stdout)
			o.backedUp = o.original
			o.put("later", "than the backup")
			blank(o, o.Nodes[1])
			o.try("restore", o.backup, "--node", "master-1")
		}, []string{"--fresh-hosts", "restore --fresh-hosts --without"}, 1, true},
		{"every host blank", 1, func(o *operator) {
			blank(o, o.Nodes[0])
			o.try(doctorArgs...)
		}, []string{"restore --fresh-hosts"}, 1, true},
		{"a member that is none", 3, func(o *operator) {
			o.lag(o.Nodes[1])
			o.removeMember(o.Nodes[1])
			o.fixWhenParked(nil)
			o.try("recover-quorum", "--node", "master-0")
		}, []string{"doctor", "replace-member"}, 3, false},
		{"a store whose content list does not verify", 1, func(o *operator) {
			o.try("list", filepath.Dir(o.backup))
		}, []string{"verify"}, 1, false},
		{"a NOSPACE alarm", 1, func(o *operator) {
			o.raiseAlarm(etcdserverpb.AlarmType_NOSPACE)
			o.try(doctorArgs...)
		}, []string{"defrag"}, 1, false},
		{"a master that is gone", 3, func(o *operator) {
			o.Nodes[2].PowerOff()
			o.try("replace-member", "master-2", "--node", "master-0")
		}, []string{"replace-member --remove-only"}, 2, false},
		{"a majority that is gone", 3, func(o *operator) {
			o.Nodes[1].PowerOff()
			o.Nodes[2].PowerOff()
			o.awaitNoLeader(o.Nodes[0])
			o.try("doctor", "--node", "master-0", "--ssh-timeout", "5s")
		}, []string{"recover-quorum --without", "--waive fenced"}, 1, false},
		{"a second cluster that has lost its quorum", 3, func(o *operator) {
			o.splitInTwo()
			o.lag(o.Nodes[2])
			o.awaitNoLeader(o.Nodes[1])
			o.fixWhenParked(nil)
			o.try("doctor", "--node", "master-0", "--ssh-timeout", "5s")
		}, []string{"recover-quorum --data-from"}, 3, false},
		{"one of two with no data", 2, func(o *operator) {
			o.takeDown(o.Nodes[1])
			o.awaitNoLeader(o.Nodes[0])
			o.fixWhenParked(nil)
			o.try("doctor", "--node", "master-0", "--ssh-timeout", "5s")
		}, []string{"recover-quorum"}, 2, false},
	}
}

// The killed run has asked for a restart, and the service manager is still at it.
func TestResumeWaitsForTheKubeletThatItsRunRestarted(t *testing.T) {
	s := newScene(t, sandbox.Options{Masters: 1})
	n := s.Nodes[0]
	s.crashRestore(after, "stop")
	n.StopKubelet()
	var asked atomic.Int32
	s.OnExec(func(e sandbox.Exec) sandbox.Verdict {
		if e.Done && e.Function() == "require_active_kubelet" && asked.Add(1) == 2 {
			n.StartKubelet()
		}
		return sandbox.Proceed
	})
	s.recoverBy("resume", "master-0")
}
