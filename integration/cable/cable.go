// Package cable delays a stream of bytes.
package cable

import (
	"io"
	"time"
)

// Carry keeps reading while earlier data is under way, as a long cable would.
func Carry(to io.Writer, from io.Reader, delay time.Duration) error {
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
