// Command shim stands in for a node's crictl, systemctl, sudo and a few more
// programs, chosen by the name that it is run under. The sandbox's SSH server
// sets the SANDBOX_ variables that it reads.
package main

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

func main() {
	name, args := filepath.Base(os.Args[0]), os.Args[1:]
	var code int
	var err error
	switch name {
	case "sudo":
		err = sudo(args)
	case "id":
		err = id(args)
	case "chown":
		err = chown(args)
	case "sha256sum":
		err = sha256sum(args)
	default:
		code, err = askNode(name, args)
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		code = 1
	}
	os.Exit(code)
}

// askNode has the sandbox run the command, since the containers and the
// kubelet live in its process.
func askNode(name string, args []string) (int, error) {
	conn, err := net.Dial("unix", os.Getenv("SANDBOX_SOCKET"))
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }()
	if err := json.NewEncoder(conn).Encode(append([]string{name}, args...)); err != nil {
		return 0, err
	}
	var reply struct {
		ExitCode       int
		Stdout, Stderr string
	}
	if err := json.NewDecoder(conn).Decode(&reply); err != nil {
		return 0, err
	}
	fmt.Print(reply.Stdout)
	fmt.Fprint(os.Stderr, reply.Stderr)
	return reply.ExitCode, nil
}

// sudo grants nothing: it checks what the real one would, and makes id say 0.
func sudo(args []string) error {
	fromStdin := false
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		option := args[0]
		args = args[1:]
		switch {
		case option == "-S":
			fromStdin = true
		case option == "-p" && len(args) > 0:
			args = args[1:]
		case option != "-n" && option != "-k" && option != "--":
			return fmt.Errorf("the sandbox does not know the option %s", option)
		}
	}
	if len(args) == 0 {
		return errors.New("no command")
	}
	if err := authorize(fromStdin); err != nil {
		return err
	}
	if err := os.Setenv("SANDBOX_UID", "0"); err != nil {
		return err
	}
	program, err := exec.LookPath(args[0])
	if err != nil {
		return fmt.Errorf("%s: command not found", args[0])
	}
	return syscall.Exec(program, args, os.Environ())
}

func authorize(fromStdin bool) error {
	password := os.Getenv("SANDBOX_SUDO_PASSWORD")
	switch {
	case os.Getenv("SANDBOX_UID") == "0":
		return nil
	case os.Getenv("SANDBOX_NO_SUDO") == "true":
		return fmt.Errorf("%s is not in the sudoers file", os.Getenv("USER"))
	case password == "":
		// As with NOPASSWD, a password that was sent anyway reaches the command.
		return nil
	case !fromStdin:
		return errors.New("a password is required")
	case readLine() != password:
		return errors.New("1 incorrect password attempt")
	}
	return nil
}

// readLine takes one byte at a time, to leave the rest for the command.
func readLine() string {
	var line []byte
	b := make([]byte, 1)
	for {
		if n, _ := os.Stdin.Read(b); n == 0 || b[0] == '\n' {
			return string(line)
		}
		line = append(line, b[0])
	}
}

// id answers for the SSH user, so that sudo is needed or not whoever runs the tests.
func id(args []string) error {
	if slices.Equal(args, []string{"-u"}) {
		fmt.Println(os.Getenv("SANDBOX_UID"))
		return nil
	}
	return syscall.Exec("/usr/bin/id", append([]string{"id"}, args...), os.Environ())
}

// chown takes root, whom id has named, to be whoever runs the sandbox. The same goes for its group.
func chown(args []string) error {
	for i, arg := range args {
		if group, isRoot := strings.CutPrefix(arg, "0:"); isRoot {
			if group == "0" {
				group = fmt.Sprint(os.Getgid())
			}
			args[i] = fmt.Sprintf("%d:%s", os.Getuid(), group)
		}
	}
	// The shims' folder is the first in PATH.
	_, rest, _ := strings.Cut(os.Getenv("PATH"), ":")
	if err := os.Setenv("PATH", rest); err != nil {
		return err
	}
	program, err := exec.LookPath("chown")
	if err != nil {
		return err
	}
	return syscall.Exec(program, append([]string{"chown"}, args...), os.Environ())
}

func sha256sum(names []string) error {
	names = slices.DeleteFunc(names, func(name string) bool { return name == "--" })
	if len(names) == 0 {
		names = []string{"-"}
	}
	for _, name := range names {
		if err := printSum(name); err != nil {
			return err
		}
	}
	return nil
}

func printSum(name string) (err error) {
	f := os.Stdin
	if name != "-" {
		if f, err = os.Open(name); err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
	}
	sum := sha256.New()
	if _, err := io.Copy(sum, f); err != nil {
		return err
	}
	fmt.Printf("%x  %s\n", sum.Sum(nil), name)
	return nil
}
