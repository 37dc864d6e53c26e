package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v3"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

// queryOptions narrow the objects that a command works on.
type queryOptions struct {
	namespace     string
	allNamespaces bool
	selector      labels.Selector
}

func (o *queryOptions) namespaceFlags(defaultNamespace string) []flag {
	return []flag{
		&cli.StringFlag{Name: flagNamespace, Aliases: []string{"n"}, Destination: &o.namespace, Value: defaultNamespace, Usage: "only objects in `NAMESPACE`"},
		&cli.BoolFlag{Name: flagAllNamespaces, Aliases: []string{"A"}, Destination: &o.allNamespaces, Usage: "objects in every namespace"},
	}
}

func (o *queryOptions) flags(defaultNamespace string) []flag {
	return append(o.namespaceFlags(defaultNamespace), &parsedFlag[labels.Selector]{
		Name: flagSelector, Aliases: []string{"l"}, Destination: &o.selector,
		Config: func(value string) (labels.Selector, error) { return labels.Parse(value) },
		Usage:  "only objects whose labels match `SELECTOR`, such as app=web",
	})
}

// query reads TYPE [NAME] or TYPE/NAME, and the flags that narrow them.
func (o *queryOptions) query(in *invocation) (q objects.Query, err error) {
	words := in.more
	if len(words) > 0 && strings.Contains(words[0], "/") {
		if words = slices.Concat(strings.Split(words[0], "/"), words[1:]); len(words) != 2 || slices.Contains(words, "") {
			return q, in.misuse("%s comes first, and then a single TYPE NAME or TYPE/NAME", strings.Fields(in.command.argument)[0])
		}
	}
	words = append(words, "", "")
	q = objects.Query{Types: words[0], Name: words[1], Selector: o.selector}
	if q.Name != "" && q.Selector != nil {
		return q, in.misuse("give a name or -l, not both")
	}
	q.Namespace, err = o.chosenNamespace(in)
	return q, err
}

// chosenNamespace is "" for all of them. Of -n and -A, one that was typed overrides the other; if neither was, -A wins.
func (o *queryOptions) chosenNamespace(in *invocation) (string, error) {
	switch {
	case !o.allNamespaces, in.typed(flagNamespace) && !in.typed(flagAllNamespaces):
		return o.namespace, nil
	case in.typed(flagNamespace):
		return "", in.misuse("give -n or -A, not both")
	}
	return "", nil
}

func showSecretsFlag(show *bool) flag {
	return &cli.BoolFlag{Name: "show-secrets", Destination: show, Usage: "print the values of Secrets, and of plain keys"}
}

func encryptionConfigFlag(path *string) flag {
	return &cli.StringFlag{Name: "encryption-config", Destination: path, Usage: "also decrypt with the keys in an API server's encryption configuration `FILE`"}
}

// keyring reads the file of --encryption-config, if there is one.
func (in *invocation) keyring(path string) (kube.Keyring, error) {
	if path == "" {
		return kube.Keyring{}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return kube.Keyring{}, in.misuse("--encryption-config: %w", err)
	}
	defer func() { _ = file.Close() }()
	var keys kube.Keyring
	text, err := io.ReadAll(io.LimitReader(file, maxConfigSize))
	if err == nil {
		keys, err = kube.ParseKeyring(text)
	}
	switch {
	case err != nil:
		return keys, in.misuse("--encryption-config: %s: %w", path, err)
	case keys.Empty():
		return keys, in.misuse("--encryption-config: %s holds no key; give the file that the API server's --encryption-provider-config names", path)
	}
	return keys, nil
}

// objectOptions say which backup a command reads objects from, and how to decrypt them.
type objectOptions struct {
	encryptionConfig string
	source           sourceOptions
}

func (o *objectOptions) flags() []flag {
	return append([]flag{encryptionConfigFlag(&o.encryptionConfig)}, o.source.flags()...)
}

func (o *objectOptions) withObjects(ctx context.Context, in *invocation, use func(*backup.Backup, *objects.Snapshot) error) error {
	keys, err := in.keyring(o.encryptionConfig)
	if err != nil {
		return err
	}
	b, err := o.source.open(ctx, in)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := b.NeedKubernetes(); err != nil && len(in.settings.only(flagPrefix)) > 0 {
		return err
	}
	if err := b.AddKeys(ctx, keys); err != nil {
		return err
	}
	snapshot, err := b.Objects(ctx, keys, in.out)
	if err != nil {
		return err
	}
	return use(b, snapshot)
}
