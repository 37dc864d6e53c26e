//go:build !linux

package trial

import "syscall"

// tiedToThisProcess has only the terminal's signals to rely on here.
func tiedToThisProcess() *syscall.SysProcAttr { return nil }
