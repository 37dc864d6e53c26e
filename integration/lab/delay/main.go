// Command delay is a ProxyCommand for SSH that makes every round trip longer. It needs no netem in the kernel.
//
//	delay ROUND-TRIP HOST PORT
package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/etcd-restore/etcd-restore/integration/cable"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "delay:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 3 {
		return errors.New("usage: delay ROUND-TRIP HOST PORT")
	}
	roundTrip, err := time.ParseDuration(args[0])
	if err != nil {
		return err
	}
	conn, err := net.Dial("tcp", net.JoinHostPort(args[1], args[2]))
	if err != nil {
		return err
	}
	ended := make(chan error, 2)
	go func() { ended <- cable.Carry(conn, os.Stdin, roundTrip/2) }()
	go func() { ended <- cable.Carry(os.Stdout, conn, roundTrip/2) }()
	return <-ended
}
