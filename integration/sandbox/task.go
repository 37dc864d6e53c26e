package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"
)

// task is a goroutine that can be stopped.
type task struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func startTask(run func(ctx context.Context)) *task {
	ctx, cancel := context.WithCancel(context.Background())
	t := &task{cancel, make(chan struct{})}
	go func() {
		defer close(t.done)
		defer cancel()
		run(ctx)
	}()
	return t
}

// stop returns once the task has ended.
func (t *task) stop() {
	t.cancel()
	<-t.done
}

func (t *task) running() bool {
	select {
	case <-t.done:
		return false
	default:
		return true
	}
}

// sleep reports whether ctx is still live after d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// Eventually calls check until it succeeds. After 30 seconds, or when ctx ends,
// it returns the last error. Each call gets two seconds, since etcd leaves
// some requests unanswered in an election.
func Eventually(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for pause := 10 * time.Millisecond; ; pause = min(pause+pause/4, 200*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := check(attempt)
		cancel()
		if err == nil {
			return nil
		}
		if !sleep(ctx, pause) {
			return fmt.Errorf("gave up waiting: %w", err)
		}
	}
}

// serve handles each connection until ctx ends, and then closes all of them.
// It does not wait for the handlers, which a test's hook may be holding.
func serve(ctx context.Context, l net.Listener, handle func(net.Conn)) {
	defer func() { _ = l.Close() }()
	context.AfterFunc(ctx, func() { _ = l.Close() })
	for {
		conn, err := l.Accept()
		if err != nil {
			return
		}
		go func() {
			defer func() { _ = conn.Close() }()
			forget := context.AfterFunc(ctx, func() { _ = conn.Close() })
			defer forget()
			handle(conn)
		}()
	}
}

// splice copies both ways until either side ends, and closes both.
func splice(a, b io.ReadWriteCloser) {
	go func() {
		_, _ = io.Copy(a, b)
		_ = a.Close()
	}()
	_, _ = io.Copy(b, a)
	_ = b.Close()
}
