// Command delay is a ProxyCommand for SSH that makes every round trip longer. It needs no netem in the kernel.
//
//	delay ROUND-TRIP HOST PORT
package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"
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
	go func() { ended <- carry(conn, os.Stdin, roundTrip/2) }()
	go func() { ended <- carry(os.Stdout, conn, roundTrip/2) }()
	return <-ended
}

// carry keeps reading while earlier data is under way, as a long cable would.
func carry(to io.Writer, from io.Reader, delay time.Duration) error {
	type packet struct {
		data []byte
		due  time.Time
	}
	cable := make(chan packet, 4096)
	go func() {
		defer close(cable)
		for {
			data := make([]byte, 32<<10)
			n, err := from.Read(data)
			if cable <- (packet{data[:n], time.Now().Add(delay)}); err != nil {
				return
			}
		}
	}()
	for p := range cable {
		time.Sleep(time.Until(p.due))
		if _, err := to.Write(p.data); err != nil {
			return err
		}
	}
	return nil
}
