// Package etcdpanic turns the panics and fatal log calls of etcd's libraries into errors.
package etcdpanic

import (
	"fmt"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Catch runs etcd's library code, which reports a failed write by logging at
// Panic or Fatal level, sometimes from a goroutine of its own.
func Catch(work func(*zap.Logger) error) error {
	result := make(firstResult, 1)
	go func() {
		defer func() {
			if r := recover(); r != nil {
				result.offer(fmt.Errorf("%v", r))
			}
		}()
		result.offer(work(zap.New(zapcore.NewNopCore(), zap.WithPanicHook(result), zap.WithFatalHook(result))))
	}()
	return <-result
}

type firstResult chan error

func (r firstResult) offer(err error) {
	select {
	case r <- err:
	default:
	}
}

// OnWrite blocks the goroutine forever. It holds locks over broken state, so it
// can neither continue nor run its deferred calls.
func (r firstResult) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	err := fmt.Errorf("%s", entry.Message)
	for _, field := range fields {
		if cause, ok := field.Interface.(error); ok {
			err = fmt.Errorf("%w: %w", err, cause)
		}
	}
	r.offer(err)
	select {}
}
