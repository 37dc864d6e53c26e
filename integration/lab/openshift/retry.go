package main

import (
	"context"
	"time"
)

// retry repeats attempt until it succeeds. After two minutes it returns the last failure.
func retry(ctx context.Context, attempt func(context.Context) error) error {
	return retryFor(ctx, 2*time.Minute, attempt)
}

func retryFor(ctx context.Context, limit time.Duration, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		err := attempt(ctx)
		if err == nil || !pause(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

// pause returns false if ctx ended first.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(duration):
		return true
	}
}
