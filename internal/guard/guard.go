// Package guard turns the ways in which etcd's libraries give up into errors.
package guard

import (
	"fmt"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Run runs etcd's library code, which reports a failed write by logging at
// Panic or Fatal level, sometimes from a goroutine of its own.
func Run(work func(*zap.Logger) error) error {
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

// OnWrite parks the goroutine for good. It holds locks over broken state, so it
// can neither go on nor run its deferred calls.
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
