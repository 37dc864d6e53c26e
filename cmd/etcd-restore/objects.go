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
	namespaces    []string
	allNamespaces bool
	selector      labels.Selector
}

func (o *queryOptions) namespaceFlags() []flag {
	return []flag{
		&cli.StringSliceFlag{Name: flagNamespace, Aliases: []string{"n"}, Destination: &o.namespaces, Usage: "only objects in `NAMESPACE`"},
		&cli.BoolFlag{Name: flagAllNamespaces, Aliases: []string{"A"}, Destination: &o.allNamespaces, Usage: "objects in every namespace"},
	}
}

func (o *queryOptions) flags() []flag {
	return append(o.namespaceFlags(), &parsedFlag[labels.Selector]{
		Name: flagSelector, Aliases: []string{"l"}, Destination: &o.selector,
		Config: func(value string) (labels.Selector, error) { return labels.Parse(value) },
		Usage:  "only objects whose labels match `SELECTOR`, such as app=web",
	})
}

// query reads TYPE [NAME...] or TYPE/NAME..., and the flags that narrow them. Without -n and -A, it takes the given namespace, or all for "".
func (o *queryOptions) query(in *invocation, words []string, defaultNamespace string) (q objects.Query, err error) {
	q.Selector = o.selector
	for i, word := range words {
		types, name, isPair := strings.Cut(word, "/")
		switch {
		case isPair != strings.Contains(words[0], "/") || isPair && (types == "" || name == "" || strings.Contains(name, "/")):
			return q, in.misuse("%s comes first, and then either TYPE and names, or each object as TYPE/NAME", strings.Fields(in.command.argument)[0])
		case isPair:
			q.Targets = append(q.Targets, objects.Target{Types: types, Name: name})
		case i > 0:
			q.Targets = append(q.Targets, objects.Target{Types: words[0], Name: word})
		case len(words) == 1:
			q.Targets = append(q.Targets, objects.Target{Types: word})
		}
	}
	if q.HasNames() && q.Selector != nil {
		return q, in.misuse("give a name or -l, not both")
	}
	if q.Namespaces, err = o.chosenNamespaces(in); len(q.Namespaces) == 0 && !o.allNamespaces && defaultNamespace != "" {
		q.Namespaces = []string{defaultNamespace}
	}
	return q, err
}

// chosenNamespaces is empty for all of them. Of -n and -A, one that was typed overrides the other; if neither was, -A wins.
func (o *queryOptions) chosenNamespaces(in *invocation) ([]string, error) {
	switch {
	case slices.Contains(o.namespaces, ""):
		return nil, in.misuse("-n has an empty name; for all namespaces, use -A")
	case !o.allNamespaces, in.typed(flagNamespace) && !in.typed(flagAllNamespaces):
		return o.namespaces, nil
	case in.typed(flagNamespace):
		return nil, in.misuse("give -n or -A, not both")
	}
	return nil, nil
}

func objectsFlag(show *bool) flag {
	return &cli.BoolFlag{Name: "objects", Destination: show, Usage: "list each object"}
}

func fieldsFlag(show *bool) flag {
	return &cli.BoolFlag{Name: "fields", Destination: show, Usage: "list each object, and the fields that differ"}
}

func showSecretsFlag(show *bool) flag {
	return &cli.BoolFlag{Name: "show-secrets", Destination: show, Usage: "print the values of Secrets, and of plain keys"}
}

func encryptionConfigFlag(path *string) flag {
	return &cli.StringFlag{Name: flagEncryptionConfig, Destination: path, Usage: "also decrypt with the keys in an API server's encryption configuration `FILE`"}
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
