package trial

import "syscall"

// tiedToThisProcess also keeps a terminal's Ctrl-C from the child, which would otherwise seem to have failed.
func tiedToThisProcess() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
