// Package outcome gives an error its exit code and tells the operator what to do next.
package outcome

import (
	"errors"
	"fmt"
)

// Code is an exit code. Scripts depend on these numbers.
type Code int

// The exit codes.
const (
	Done       Code = 0
	Failed     Code = 1 // the cluster is as it was
	Usage      Code = 2
	Refused    Code = 3 // a check refused or found a fault; nothing was changed
	PartWay    Code = 4 // resume or roll back
	Unfinished Code = 5 // the data is restored; resume
)

// These end a command early at the operator's wish, so they are not shown as failures.
var (
	ErrInterrupted = errors.New("interrupted")
	ErrPaused      = errors.New("paused")
)

// Error is a failure with its exit code and hints.
type Error struct {
	Code  Code
	Err   error
	State []string // the cluster's state, when the command may have changed it
	Hints []Hint
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// New returns an Error with a formatted message.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// Hint adds a next step, formatted by Hintf.
func (e *Error) Hint(format string, args ...any) *Error {
	e.Hints = append(e.Hints, Hintf(format, args...))
	return e
}

// Of describes any error. One that carries no code is a plain failure.
func Of(err error) Error {
	described := Error{Code: Failed}
	if found, ok := errors.AsType[*Error](err); ok {
		described = *found
	}
	described.Err = err
	return described
}
