package etcdpanic

import (
	"strings"
	"syscall"
	"testing"

	"go.uber.org/zap"
)

func TestCatchTurnsPanicsAndFatalLogsIntoErrors(t *testing.T) {
	for name, work := range map[string]func(*zap.Logger){
		"fatal":              func(lg *zap.Logger) { lg.Fatal("commit", zap.Error(syscall.ENOSPC)) },
		"plain panic":        func(*zap.Logger) { panic(syscall.ENOSPC) },
		"fatal in goroutine": func(lg *zap.Logger) { go lg.Fatal("commit", zap.Error(syscall.ENOSPC)); <-t.Context().Done() },
		"panic in goroutine": func(lg *zap.Logger) { go lg.Named("bbolt").Sugar().Panic(syscall.ENOSPC); <-t.Context().Done() },
	} {
		err := Catch(func(lg *zap.Logger) error { work(lg); return nil })
		if err == nil || !strings.Contains(err.Error(), "no space") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
