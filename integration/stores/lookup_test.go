//go:build stores

package stores

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"net"
	"strings"
	"testing"

	"github.com/etcd-restore/etcd-restore/integration/servers"
	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/progress"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

// unknownHost is under .localhost, since Azure's emulator may have no other name.
const unknownHost = "unknown.localhost"

// knowsNoHost answers every DNS query inside this process, so that none leaves the machine.
var knowsNoHost = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
	client, server := net.Pipe()
	go func() {
		defer func() { _ = server.Close() }()
		var size uint16
		if binary.Read(server, binary.BigEndian, &size) != nil {
			return
		}
		message := make([]byte, size)
		if _, err := io.ReadFull(server, message); err != nil {
			return
		}
		// The query's flags become those of an answer with the code NXDOMAIN.
		message[2], message[3] = 0x81, 0x83
		_, _ = server.Write(append(binary.BigEndian.AppendUint16(nil, size), message...))
	}()
	return client, nil
}}

// atUnknownHost must not run beside other tests, since Google's client takes its address from a variable.
func atUnknownHost(t *testing.T, b servers.Bucket) store.Path {
	moved := b.At(unknownHost + ":1")
	setenv(t, moved.Env)
	defer setenv(t, b.Env)
	return open(t, moved.URL("any"))
}

// failedLookUp stays in this process, since the command would ask the machine's own DNS server.
func failedLookUp(t *testing.T, at store.Path) {
	ctx, file, silent := t.Context(), at.Join(newestID+"/manifest.json"), progress.Silent{}
	sideBySide(t, map[string]func() error{
		"stat":           func() error { return second(file.Stat(ctx)) },
		"read":           func() error { return second(file.ReadAll(ctx, 1)) },
		"write":          func() error { return file.WriteBytes(ctx, []byte("any")) },
		"delete":         func() error { return file.Remove(ctx) },
		"the backups":    func() error { return second(backup.List(ctx, at, signature.Trust{}, silent)) },
		"the change log": func() error { return second(changelog.Read(ctx, at, signature.Trust{}, silent)) },
	}, func(t *testing.T, request func() error) {
		err := request()
		if !errors.Is(err, store.ErrUnavailable) || errors.Is(err, fs.ErrNotExist) || !strings.Contains(store.Advice(err), "DNS") {
			t.Errorf("got %v, and the advice %q", err, store.Advice(err))
		}
	})
}

func second[T any](_ T, err error) error { return err }
