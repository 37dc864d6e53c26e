package scenarios

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

// lineWith returns the first line of a hint that has the part.
func (s *scene) lineWith(hint, part string) string {
	s.t.Helper()
	for line := range strings.SplitSeq(hint, "\n") {
		if strings.Contains(line, part) {
			return line
		}
	}
	s.t.Fatalf("no line has %q:\n%s", part, hint)
	return ""
}

// wantInOrder wants each part to come after the one before.
func (s *scene) wantInOrder(text string, parts ...string) {
	s.t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			s.t.Fatalf("%q is missing, or out of order, in:\n%s", part, text)
		}
	}
}

func (s *scene) reinstall(n *sandbox.Node) {
	s.t.Helper()
	n.PowerOff()
	delete(s.network, n.Name)
	s.check(errors.Join(os.RemoveAll(n.Path("/etc")), os.RemoveAll(n.Path("/var/lib")), n.Boot()))
}

func TestAdviceForAReinstalledFirstMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{Spares: 1})
	s.reinstall(s.Nodes[0])
	order := []string{"do not put this host's manifests back", "etcd-restore replace-member master-0 --"}
	var hint string
	for _, named := range []string{"master-1", "master-0,master-1"} {
		access := []string{"--node", named, "--ssh-timeout", "20s"}
		s.wantInOrder(s.wantFinding(s.json(3, append([]string{"restore", s.backup, "--yes"}, access...)...), "fault all-masters master-0", "reinstall"), order...)
		hint = s.wantFinding(s.json(3, append([]string{"doctor"}, access...)...), "fault static-pods master-0", "reinstall")
		s.wantInOrder(hint, order...)
	}
	s.wantText(s.wantFinding(s.json(3, doctorArgs...), "fault manifests master-0"), "do not put this host's manifests back", "name that one with --node")
	s.follow(s.lineWith(hint, "etcd-restore replace-member"))
	s.wantData(s.original)
	s.wantText(s.read(s.Nodes[0], manifestDir+"/etcd.yaml"), "--initial-cluster-state=existing")
	if s.read(s.Nodes[0], pki+"etcd/peer.key") == s.read(s.Nodes[1], pki+"etcd/peer.key") {
		t.Error("two masters share a key")
	}
}

func TestAReinstalledMasterWhoseMemberWasRemoved(t *testing.T) {
	s := newScene(t, sandbox.Options{Spares: 1})
	s.reinstall(s.Nodes[0])
	s.run(0, "replace-member", "master-0", "--remove-only", "--node", "master-1", "--yes")
	hint := s.wantFinding(s.json(3, "doctor", "--node", "master-1", "--ssh-timeout", "20s"), "fault not-a-member master-0", "reinstall")
	s.follow(s.lineWith(hint, "etcd-restore replace-member"))
	s.wantData(s.original)
}

// With no data, the first master's etcd founds a cluster as soon as anything lets it start.
func TestAdviceNeverStartsAnEmptyFirstMaster(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	first, doctor := s.Nodes[0], []string{"doctor", "--node", "master-1", "--ssh-timeout", "20s"}
	manifest := s.read(first, manifestDir+"/etcd.yaml")
	first.StopKubelet()
	s.check(first.DestroyData())
	park := "sudo mv " + manifestDir + "/etcd.yaml " + stateDir + "/parked"
	s.wantInOrder(s.wantFinding(s.json(3, doctor...), "fault kubelet master-0"), park, "systemctl restart kubelet")
	s.wantInOrder(s.wantFinding(s.json(3, "replace-member", "master-0", "--node", "master-1", "--yes"), "fault kubelet master-0"), park, "start the kubelet")

	s.check(os.Remove(first.Path(manifestDir + "/etcd.yaml")))
	first.StartKubelet()
	s.wantText(s.wantFinding(s.json(3, doctor...), "fault manifests master-0", "no etcd manifest"), "into "+stateDir+"/parked")
	s.write(first, stateDir+"/parked/etcd.yaml", manifest)
	s.follow(s.wantFinding(s.json(3, doctor...), "fault static-pods master-0", "etcd is parked"))
	s.wantData(s.original)
}

// leaveOutAMajority does as doctor says, and checks each screen on the way.
func (s *scene) leaveOutAMajority(command ...string) (result string) {
	s.t.Helper()
	s.makeLeader(s.Nodes[0]) // A follower might miss the last write, and the others would then rightly count as ahead.
	for _, n := range s.Nodes[1:] {
		n.PowerOff()
		delete(s.network, n.Name)
	}
	s.awaitNoLeader(s.Nodes[0])
	const powerOff = "power off master-1, master-2 and keep them off"
	s.wantInOrder(s.wantFinding(s.json(3, "doctor", "--node", "master-0", "--ssh-timeout", "5s"), "fault quorum"), powerOff, "--without master-1,master-2 --node")
	command = append(command, "--node", "master-0", "--without", "master-1,master-2")
	s.wantInOrder(s.run(3, append(command, "--dry-run")...).Stdout, powerOff, "only then", "--waive fenced")
	command = append(command, "--waive", "fenced")
	s.wantInOrder(s.run(0, append(command, "--dry-run")...).Stdout, "Keep master-1, master-2 powered off", "boot one", powerOff, "--waive fenced")
	result = s.run(0, append(command, "--yes")...).Stdout
	s.wantInOrder(result, "Keep master-1, master-2 powered off", "boot one", "etcd-restore replace-member master-1 --node master-0\n")
	return result
}

func (s *scene) bootUntilEtcdListens(n *sandbox.Node) {
	s.t.Helper()
	s.check(n.Boot())
	s.eventually(func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(n.PeerURL(), "https://"))
		if err != nil {
			return err
		}
		return conn.Close()
	})
}

func TestLeftOutMastersComeBackOneAtATime(t *testing.T) {
	s := newScene(t, sandbox.Options{})
	result := s.leaveOutAMajority("restore", s.backup)
	s.bootUntilEtcdListens(s.Nodes[1])
	s.follow(s.lineWith(result, "replace-member"))
	hint := s.wantFinding(s.json(0, doctorArgs...), "warning quorum", "two voting")
	s.bootUntilEtcdListens(s.Nodes[2])
	if now := s.wantFinding(s.json(3, doctorArgs...), "warning quorum"); strings.Contains(now, "powered off") || !strings.Contains(now, "replace-member master-2") {
		t.Errorf("with master-2 up, the hint is: %s", now)
	}
	s.wantInOrder(s.run(0, "status", "--node", "master-0").Stdout, "master-2 was left out", "etcd-restore doctor")
	s.follow(hint)
	s.wantData(s.backedUp)
}

// splitInTwo boots the masters that a recovery has left out, and has each cluster take a write.
func (s *scene) splitInTwo() {
	s.t.Helper()
	s.leaveOutAMajority("recover-quorum")
	s.put("restored", "side")
	s.check(errors.Join(s.Nodes[1].Boot(), s.Nodes[2].Boot()))
	s.eventually(func(ctx context.Context) error {
		_, err := s.Nodes[1].Etcd().Put(ctx, "/load/old-side", "x")
		return err
	})
	s.wantKeys([]string{"/load/old-side"}, s.Nodes[2])
}

func TestLeftOutMastersBootTogether(t *testing.T) {
	split := func(t *testing.T) (s *scene, choice string) {
		s = newScene(t, sandbox.Options{})
		s.splitInTwo()
		for _, name := range []string{"master-0", "master-1"} {
			s.wantFinding(s.json(3, replaceArgs(name)...), "fault lost-writes "+name, "takes writes")
		}
		return s, s.wantFinding(s.json(3, doctorArgs...), "fault split-brain master-1", "two clusters")
	}
	t.Run("keep the restored side", func(t *testing.T) {
		s, choice := split(t)
		s.Nodes[1].StopSSH()
		s.Nodes[2].StopSSH()
		s.wantFinding(s.json(3, doctorArgs...), "fault split-brain master-1", "its etcd answers")
		s.check(errors.Join(s.Nodes[1].StartSSH(), s.Nodes[2].StartSSH()))
		s.follow(s.lineWith(choice, "to keep the data of master-0"))

		// The last of that side has no quorum any more, and the only live copy of its writes.
		s.awaitNoLeader(s.Nodes[2])
		s.wantFinding(s.json(3, replaceArgs("master-2")...), "fault lost-writes master-2", "has reached revision")
		s.follow(s.lineWith(s.wantFinding(s.json(3, doctorArgs...), "fault split-brain master-2"), "to keep the data of master-0"))
		s.original["restored"] = "side"
		s.wantData(s.original)
	})
	t.Run("keep the old side", func(t *testing.T) {
		s, choice := split(t)
		s.follow(s.lineWith(choice, "to keep the data of master-1"))
		s.revision = 0 // The restored side's revisions are given up with its writes.
		s.wantData(s.original)
		s.wantKeys([]string{"/load/old-side"}, s.Nodes...)
	})
}
