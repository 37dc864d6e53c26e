package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"
	"syscall"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/interp"

	"github.com/etcd-restore/etcd-restore/internal/script"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

// process is one remote command. As on a real master, it goes on when its connection is cut.
type process struct {
	*host
	session  *session
	id       int
	function string
	text     string
	args     []string

	stdin          []byte
	stdout, stderr bytes.Buffer
	// opened has the files that redirections have opened. The interpreter wants a real file for each, and gets an empty one.
	opened map[io.Reader]*inode

	life context.Context
	kill context.CancelFunc
	// delay is added to its next wait for the disk, and failure fails its next change.
	delay   time.Duration
	failure error
	// hasParked is true once it has taken a component away.
	hasParked bool
}

func newProcess(line string, stdin []byte) *process {
	words := unquote(line) // sh -c TEXT NAME ARGUMENT...
	return &process{text: words[2], function: script.Function(words[2]), args: words[4:], stdin: stdin, opened: map[io.Reader]*inode{}}
}

func (p *process) attach(h *host, s *session) {
	h.processes++
	p.host, p.session, p.id = h, s, h.processes
	p.life, p.kill = context.WithCancel(h.powered)
}

// reach is a point at which a fault may strike. Heartbeats are so many that they would take most of the faults.
func (p *process) reach() {
	if !p.isHeartbeat() {
		p.session.reach(p.host, p)
	}
}

// run returns the exit status.
func (p *process) run() int {
	defer p.kill()
	time.Sleep(p.takeDelay())
	answer := answers[p.function]
	if answer != nil {
		p.text, _, _ = strings.Cut(p.text, "\n")
	}
	parsed, err := parseScript(p.text)
	var runner *interp.Runner
	if err == nil {
		runner, err = interp.New(
			interp.Env(expand.ListEnviron("PATH=/bin", "HOME=/root", "process_id="+strconv.Itoa(p.id))), interp.Params(append([]string{"--"}, p.args...)...),
			interp.StdIO(nil, &p.stdout, &p.stderr), func(r *interp.Runner) error { r.Dir = "/"; return nil },
			interp.CallHandler(p.call), interp.ExecHandlers(func(interp.ExecHandlerFunc) interp.ExecHandlerFunc { return p.exec }),
			interp.OpenHandler(p.open), interp.ReadDirHandler2(p.readFolder), interp.StatHandler(p.stat), interp.AccessHandler(p.access))
	}
	if err == nil {
		err = runner.Run(p.life, parsed)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	status, isStatus := errors.AsType[interp.ExitStatus](err)
	switch {
	case p.life.Err() != nil:
		return 128 + int(syscall.SIGKILL)
	case err != nil && !isStatus:
		p.violated("the simulation cannot run %s: %v", p.function, err)
		return 1
	case answer != nil:
		answer(p, &p.stdout)
	}
	return int(status)
}

func (p *process) takeDelay() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	delay := p.delay
	p.delay = 0
	return delay
}

// pause lets the rest of the world go on. The caller holds the world's lock.
func (p *process) pause(usual time.Duration) error {
	p.mu.Unlock()
	time.Sleep(p.jitter(usual, p.name, p.function) + p.takeDelay())
	p.mu.Lock()
	return p.life.Err()
}

// beforeChange fails if the change must not be made.
func (p *process) beforeChange(what, name string) error {
	if p.life.Err() == nil {
		p.reach()
	}
	failure := p.failure
	p.failure = nil
	if err := errors.Join(p.life.Err(), failure); err != nil {
		return err
	}
	p.judgeChange(what, name)
	return nil
}

func (p *process) isHeartbeat() bool { return p.function == "lock_renew" }

// call replaces the builtins that would look at the real machine, or that the interpreter lacks.
func (p *process) call(ctx context.Context, args []string) ([]string, error) {
	switch {
	case args[0] == "umask":
		return []string{":"}, nil
	case args[0] == "set" && len(args) == 2 && args[1] == "-eu":
		return []string{"set", "-e"}, nil // With -u, the interpreter wrongly fails on ${unset:+word}.
	case args[0] == "command":
		return []string{"which", args[len(args)-1]}, nil
	case args[0] == "read":
		p.mu.Lock()
		defer p.mu.Unlock()
		return []string{"eval", assignments(args[2:], string(p.input(interp.HandlerCtx(ctx))))}, nil
	}
	return args, nil
}

// assignments returns what "read -r" does with a text, as a script.
func assignments(names []string, text string) string {
	line, _, isWhole := strings.Cut(text, "\n")
	var script strings.Builder
	for i, value := range append(strings.SplitN(line, " ", len(names)), make([]string, len(names))...)[:len(names)] {
		fmt.Fprintf(&script, "%s=%s; ", names[i], shell.Quote(value))
	}
	return script.String() + strconv.FormatBool(isWhole)
}

func (p *process) input(call interp.HandlerContext) (data []byte) {
	if file, isFile := p.opened[call.Stdin]; isFile {
		return file.data
	}
	if call.Stdin == nil {
		data, p.stdin = p.stdin, nil
		return data
	}
	// The other side of the pipe needs the lock.
	p.mu.Unlock()
	defer p.mu.Lock()
	data, _ = io.ReadAll(call.Stdin)
	return data
}

func (p *process) exec(ctx context.Context, args []string) error {
	call := interp.HandlerCtx(ctx)
	var out bytes.Buffer
	p.mu.Lock()
	err := p.life.Err()
	if program := programs[args[0]]; program == nil {
		p.violated("the simulation has no program %s", args[0])
	} else if err == nil {
		err = program(invocation{process: p, call: call, words: args[1:], out: &out})
	}
	p.mu.Unlock()
	if err == nil && out.Len() > 0 {
		_, err = call.Stdout.Write(out.Bytes())
	}
	if err == nil || errors.As(err, new(interp.ExitStatus)) {
		return err
	}
	_, _ = fmt.Fprintf(call.Stderr, "%s: %v\n", args[0], err)
	return interp.ExitStatus(1)
}

func (p *process) open(_ context.Context, name string, flags int, _ os.FileMode) (io.ReadWriteCloser, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if flags&os.O_WRONLY == 0 {
		file := p.disk.find(name)
		if file == nil && name != os.DevNull {
			return nil, &fs.PathError{Op: "open", Path: name, Err: syscall.ENOENT}
		}
		handle, err := os.Open(os.DevNull)
		if p.opened[handle] = file; file == nil {
			p.opened[handle] = &inode{}
		}
		return handle, err
	}
	if name == os.DevNull {
		return openFile{}, nil
	}
	if err := p.beforeChange("write", name); err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	file, err := p.disk.create(name)
	return openFile{process: p, file: file}, err
}

// openFile is open for writing.
type openFile struct {
	process *process
	file    *inode
}

func (f openFile) Read([]byte) (int, error) { return 0, io.EOF }
func (f openFile) Close() error             { return nil }

func (f openFile) Write(data []byte) (int, error) {
	if f.file == nil {
		return len(data), nil
	}
	f.process.mu.Lock()
	defer f.process.mu.Unlock()
	if err := f.process.life.Err(); err != nil {
		return 0, err
	}
	f.file.data = append(f.file.data, data...)
	return len(data), nil
}

func (p *process) readFolder(_ context.Context, name string) (entries []fs.DirEntry, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	folder := p.disk.find(name)
	if !folder.isFolder() {
		return nil, fs.ErrNotExist
	}
	for _, child := range folder.names() {
		entries = append(entries, fs.FileInfoToDirEntry(fileInfo{child, *folder.entries[child]}))
	}
	return entries, nil
}

func (p *process) stat(_ context.Context, name string, _ bool) (fs.FileInfo, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := p.disk.find(name)
	if n == nil {
		return nil, fs.ErrNotExist
	}
	return fileInfo{path.Base(name), *n}, nil
}

func (p *process) access(ctx context.Context, name string, _ interp.AccessMode) error {
	_, err := p.stat(ctx, name, true)
	return err
}
