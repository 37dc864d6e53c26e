// Command demo backs up a sandbox cluster, destroys its data and restores it.
// It exits with an error if anything that it says is untrue.
package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/etcd-restore/etcd-restore/integration/sandbox"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	say("Starting three masters as folders, with real etcd and real SSH. The first build takes a minute or two.")
	if _, err := sandbox.Binary(); err != nil {
		return err
	}
	s, err := sandbox.Start(ctx, sandbox.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	d := &demo{Sandbox: s, data: map[string]string{"orders": "1042", "owner": "ada"}, network: map[string]string{}}
	for _, step := range []func(context.Context) error{d.write, d.backUp, d.destroy, d.plan, d.restore, d.verify} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

type demo struct {
	*sandbox.Sandbox
	data    map[string]string
	network map[string]string // keepalived's container ID, by node
}

func (d *demo) write(ctx context.Context) error {
	say("Writing two ConfigMaps. The network pod, keepalived, holds the API's address.")
	for name, value := range d.data {
		if err := d.Put(ctx, name, value); err != nil {
			return err
		}
	}
	for _, n := range d.Nodes {
		d.network[n.Name] = n.Running()[sandbox.Keepalived]
	}
	return d.show(ctx)
}

func (d *demo) backUp(ctx context.Context) error {
	say("Backing up.")
	return d.command(ctx, "backup", "--node", "master-0", "--to", "./backups")
}

func (d *demo) destroy(ctx context.Context) error {
	say("Disaster: etcd's data is deleted on every master.")
	if err := d.DestroyData(); err != nil {
		return err
	}
	left, err := d.Nodes[0].Data(ctx)
	if err != nil {
		return err
	}
	if len(left) > 0 {
		return fmt.Errorf("the data survived: %v", left)
	}
	fmt.Println("master-0 came back as an empty cluster of its own: both ConfigMaps are gone.")
	return nil
}

func (d *demo) plan(ctx context.Context) error {
	say("Asking what a restore would do.")
	return d.command(ctx, "restore", "./backups", "--node", "master-0", "--dry-run")
}

func (d *demo) restore(ctx context.Context) error {
	say("Restoring.")
	return d.command(ctx, "restore", "./backups", "--node", "master-0", "--yes")
}

func (d *demo) verify(ctx context.Context) error {
	say("Reading from each member again.")
	if err := d.WaitReady(ctx); err != nil {
		return err
	}
	if err := d.show(ctx); err != nil {
		return err
	}
	say("The data is back on all three members, and keepalived's containers were never restarted.")
	return nil
}

// show prints each master's data and network pod, and fails unless they are as written.
func (d *demo) show(ctx context.Context) error {
	for _, n := range d.Nodes {
		data, err := n.Data(ctx)
		if err != nil {
			return err
		}
		id := n.Running()[sandbox.Keepalived]
		fmt.Printf("%s  orders=%s owner=%s  keepalived container %.13s\n", n.Name, data["orders"], data["owner"], id)
		if !maps.Equal(data, d.data) {
			return fmt.Errorf("%s holds %v, not %v", n.Name, data, d.data)
		}
		if id != d.network[n.Name] {
			return fmt.Errorf("keepalived on %s is no longer container %.13s", n.Name, d.network[n.Name])
		}
	}
	return nil
}

func (d *demo) command(ctx context.Context, args ...string) error {
	fmt.Println("$ etcd-restore", strings.Join(args, " "))
	cmd, err := d.Command(ctx, args...)
	if err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("etcd-restore %s: %w", args[0], err)
	}
	return nil
}

func say(text string) { fmt.Printf("\n# %s\n", text) }
