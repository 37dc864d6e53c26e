//go:build lab && linux

package powercut

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// machine is a node on a disk of its own. The programs in testdata/bin come first on its PATH, and stop its scripts before
// and after each sync, mv and rm until the test has looked.
type machine struct {
	*disk
	node  *nodes.Node
	boots int

	questions, answers *os.File
	lines              *bufio.Reader
}

func newMachine(t *testing.T, fs filesystem) *machine {
	m := &machine{disk: newDisk(t, fs)}
	pipes := t.TempDir()
	m.questions, m.answers = newPipe(t, pipes+"/questions"), newPipe(t, pipes+"/answers")
	m.lines = bufio.NewReader(m.questions)
	bin, err := filepath.Abs("testdata/bin")
	check(t, err)
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	t.Setenv("POWERCUT_PIPES", pipes)
	t.Setenv("POWERCUT_ROOT", m.root)
	t.Setenv("POWERCUT_LOCK", lockDir)
	dialer, err := nodes.NewDialer(nodes.Options{ConfigFile: os.DevNull, HostRoot: m.root})
	check(t, err)
	m.node, err = dialer.Local(t.Context())
	check(t, err)
	return m
}

func newPipe(t *testing.T, name string) *os.File {
	check(t, unix.Mkfifo(name, 0o600))
	pipe, err := os.OpenFile(name, os.O_RDWR, 0)
	check(t, err)
	t.Cleanup(func() { _ = pipe.Close() })
	return pipe
}

// boot starts the machine from an image, an hour later, and returns what it finds.
func (m *machine) boot(t *testing.T, blocks image) tree {
	m.boots++
	check(t, os.Setenv("POWERCUT_TIME", strconv.Itoa(m.boots*3600)))
	m.load(t, blocks)
	return scan(t, m.root)
}

// moment is the tree at one point of an operation. After a sync call, it also has that call's label and what it synced.
type moment struct {
	tree   tree
	call   string
	synced []string
}

// attempt is one run of an operation, and what the test does to it.
type attempt struct {
	// without is the label of a sync call that does nothing.
	without string
	// killAt counts the syncs from 1. The script dies just before that one.
	killAt int
	// watch asks for the trace, and cut for the images.
	watch, cut bool

	trace []moment
	// images has each different thing that a power cut would have left, at any moment.
	images []image
	syncs  int
}

// run runs an operation, answers its questions, and returns its error.
func (m *machine) run(t *testing.T, op operation, a *attempt) error {
	const returned = "returned\n"
	result := make(chan error, 1)
	m.look(t, a, moment{})
	go func() {
		result <- op.do(t.Context(), m.node)
		_, _ = m.questions.WriteString(returned)
	}()
	for {
		line, err := m.lines.ReadString('\n')
		check(t, err)
		if line == returned {
			m.look(t, a, moment{})
			return <-result
		}
		_, err = fmt.Fprintln(m.answers, m.answer(t, a, strings.Split(strings.TrimSuffix(line, "\t\n"), "\t")))
		check(t, err)
	}
}

func (m *machine) answer(t *testing.T, a *attempt, question []string) string {
	when, program, call, args := question[0], question[1], question[2], question[3:]
	if program == "sync" && call == "" {
		t.Errorf("testdata/label.awk has missed the call: sync %v", args)
	}
	if program == "sync" && when == "after" {
		m.look(t, a, moment{call: call, synced: args})
		return "go"
	}
	m.look(t, a, moment{})
	if program == "sync" {
		a.syncs++
	}
	switch {
	case a.killAt > 0 && a.syncs >= a.killAt:
		return "fail"
	case program == "sync" && call == a.without:
		return "skip"
	}
	return "go"
}

// look records a moment, whose synced are still the arguments of sync.
func (m *machine) look(t *testing.T, a *attempt, now moment) {
	if a.watch {
		now.tree = scan(t, m.root)
		if now.call != "" {
			now.synced = m.resolve(t, now.tree, now.synced)
		}
		a.trace = append(a.trace, now)
	}
	if a.cut && now.call != "" {
		blocks := m.cutPower(t)
		if len(a.images) == 0 || !maps.Equal(blocks, a.images[len(a.images)-1]) {
			a.images = append(a.images, blocks)
		}
	}
}

// resolve turns the arguments of sync into paths on the node. With none, sync takes everything.
func (m *machine) resolve(t *testing.T, now tree, args []string) []string {
	if len(args) == 0 {
		return slices.Collect(maps.Keys(now))
	}
	var names []string
	for _, arg := range args {
		resolved, err := filepath.EvalSymlinks(arg)
		check(t, err)
		if name, inside := strings.CutPrefix(resolved, m.root); inside {
			names = append(names, path.Join("/", name))
		}
	}
	return names
}

// write puts files on the machine as another program would have. Each holds its own path and the given text.
func (m *machine) write(t *testing.T, text string, names []string) {
	for _, name := range names {
		file := m.node.Path(name)
		check(t, errors.Join(os.MkdirAll(path.Dir(file), 0o755), os.WriteFile(file, []byte(name+" "+text), 0o640)))
	}
}
