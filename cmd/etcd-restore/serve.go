package main

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
	"github.com/etcd-restore/etcd-restore/internal/trial"
	"github.com/etcd-restore/etcd-restore/internal/ui"
)

type serveOptions struct {
	kubeconfig, apiServer string
	from                  objectOptions
}

func serveCommand() command {
	o := &serveOptions{}
	return command{
		name: "serve", summary: "run a Kubernetes API on a scratch copy of a backup, for kubectl, helm or k9s", argument: "BACKUP", needs: "--write-kubeconfig FILE",
		help: "Starts etcd and a real kube-apiserver on loopback, with a CA of their own, until you stop the command. No controller and no webhook runs, " +
			"and the API server can reach no address in the data. What you write there is thrown away. Needs no cluster and no root.",
		examples: []string{"serve ./backups --write-kubeconfig backup.kubeconfig", `serve ./backups --at "2h ago" --write-kubeconfig then.kubeconfig --kube-apiserver ./kube-apiserver`},
		flags: append([]flag{
			&cli.StringFlag{Name: "write-kubeconfig", Destination: &o.kubeconfig, Usage: "write the login to the new `FILE` once the API is ready, and delete it at the end"},
			apiServerFlag(&o.apiServer),
		}, o.from.flags()...),
		run: o.run,
	}
}

func apiServerFlag(path *string) flag {
	return &cli.StringFlag{Name: "kube-apiserver", Destination: path, Usage: "run the program `FILE`, and not the kube-apiserver on PATH"}
}

// findAPIServer returns nil if the operator named none, and PATH has none.
func (in *invocation) findAPIServer(ctx context.Context, path string) (*trial.Program, error) {
	program, err := trial.FindProgram(ctx, path)
	switch {
	case errors.Is(err, trial.ErrNoProgram):
		return nil, nil
	case err != nil:
		return nil, in.misuse("--kube-apiserver: %w", err)
	}
	return &program, nil
}

func (o *serveOptions) run(ctx context.Context, in *invocation) error {
	if o.kubeconfig == "" {
		return in.misuse("say where the login goes with --write-kubeconfig FILE")
	}
	if err := trial.CheckKubeconfig(o.kubeconfig); err != nil {
		return in.misuse("--write-kubeconfig: %w", err)
	}
	program, err := in.findAPIServer(ctx, o.apiServer)
	if err != nil {
		return err
	}
	// A closed terminal must not leave the Secrets and their keys behind. Under nohup it ends nothing.
	if !signal.Ignored(syscall.SIGHUP) {
		var stop func()
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	return o.from.withObjects(ctx, in, func(b *backup.Backup, data *objects.Snapshot) error {
		version := b.Summary.KubernetesVersion
		switch {
		case b.Summary.Needs.Prefix == "":
			return outcome.New(outcome.Refused, "the backup holds no Kubernetes cluster").Hint("see what it holds: %s", outcome.Command("etcd-restore inspect %s", shell.Quote(b.Location)))
		case program == nil:
			return outcome.New(outcome.Failed, "%w", trial.ErrNoProgram).Hint("%s", trial.DownloadHint(version))
		case !program.Suits(version):
			in.out.Warn("the backup is from Kubernetes %s and the API server is %s, so some types and fields may be missing; %s", version, program.Version, trial.DownloadHint(version))
		}
		return trial.Run(ctx, trial.Options{File: b.File, Summary: b.Summary, Objects: data, Program: *program}, in.out, func(c *trial.Cluster) error {
			return o.serve(ctx, in, b.Brief(), *program, c)
		})
	})
}

func (o *serveOptions) serve(ctx context.Context, in *invocation, b backup.Brief, program trial.Program, c *trial.Cluster) error {
	for _, line := range c.LeftOut.Lines() {
		in.out.Warn("these objects are left out: %s", line)
	}
	if strings.Contains(strings.Join(c.LeftOut.Lines(), "\n"), kube.ErrNoKey.Error()) {
		in.out.Note("%s.", objects.KeyHint)
	}
	remove, err := c.WriteKubeconfig(o.kubeconfig)
	if err != nil {
		return fmt.Errorf("--write-kubeconfig: %w", err)
	}
	defer remove()
	text := ui.Serving(b, program, c, o.kubeconfig, time.Now())
	in.out.Result(struct {
		backup.Brief
		Server     string        `json:"server"`
		Kubeconfig string        `json:"kubeconfig"`
		APIServer  trial.Program `json:"apiServer"`
	}{b, c.Server, o.kubeconfig, program}, text)
	if in.out.JSON {
		in.out.Aside(text) // The document is printed only at the end.
	}
	return c.Wait(ctx)
}
