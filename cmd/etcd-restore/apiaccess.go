package main

import (
	"cmp"
	"context"
	"os"

	"github.com/urfave/cli/v3"

	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/putback"
)

// kubeconfigOptions reach the API without a master.
type kubeconfigOptions struct{ files, context string }

func (o *kubeconfigOptions) flags() []flag {
	return []flag{
		&cli.StringFlag{Name: flagKubeconfig, Destination: &o.files, Usage: "reach the API with the kubeconfig `FILE`, instead of --node (default: $KUBECONFIG)"},
		&cli.StringFlag{Name: flagContext, Destination: &o.context, Usage: "use the kubeconfig's context `NAME`"},
	}
}

// connector reaches the API, once the backup has been read.
type connector func() (*kube.Client, error)

// orMasters prefers what was typed, so that a shell's KUBECONFIG does not redirect a command that names a master.
func (o *kubeconfigOptions) orMasters(ctx context.Context, in *invocation, masters *accessOptions) (connector, error) {
	typedConfig := in.typed(flagKubeconfig, flagContext)
	files := cmp.Or(o.files, os.Getenv("KUBECONFIG"))
	switch {
	case in.typed(flagNode, flagLocal) && typedConfig:
		return nil, in.misuse("reach the API through a master or a kubeconfig, not both")
	case in.namesMasters() && !typedConfig:
		access, err := masters.access(ctx, in)
		if err == nil {
			err = in.learnAnchors(ctx, &access, nil)
		}
		return func() (*kube.Client, error) {
			client, closer, err := putback.ThroughMaster(ctx, access, in.out)
			in.closers = append(in.closers, closer)
			return client, err
		}, err
	case files == "":
		return nil, in.misuse("say how to reach the API: --kubeconfig, --node or --local")
	}
	client, err := kube.FromKubeconfig(files, o.context)
	if err != nil {
		return nil, in.misuse("the kubeconfig %s: %w", files, err)
	}
	return func() (*kube.Client, error) { return client, nil }, nil
}
