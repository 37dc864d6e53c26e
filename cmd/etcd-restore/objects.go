package main

import (
	"context"
	"io"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
)

var (
	namespaceOption     = option{name: "namespace", aliases: []string{"n"}, usage: "only objects in `NAMESPACE`"}
	allNamespacesOption = option{name: "all-namespaces", aliases: []string{"A"}, kind: toggle, usage: "objects in every namespace"}
	queryOptions        = []option{
		namespaceOption, allNamespacesOption,
		{name: "selector", aliases: []string{"l"}, usage: "only objects whose labels match `SELECTOR`, such as app=web", check: func(value string) error {
			_, err := labels.Parse(value)
			return err
		}},
	}
	showSecretsOption      = option{name: "show-secrets", kind: toggle, usage: "print the values of Secrets"}
	encryptionConfigOption = option{name: "encryption-config", usage: "also decrypt with the keys in an API server's encryption configuration `FILE`"}
	objectOptions          = append([]option{encryptionConfigOption}, openOptions...)
)

func readsObjects(command string) bool {
	return command == "get" || command == "diff" || command == "put-back" || command == "history"
}

// query reads TYPE [NAME] or TYPE/NAME, and the flags that narrow them.
func (in *invocation) query() (q objects.Query, err error) {
	words := in.more
	if len(words) > 0 && strings.Contains(words[0], "/") {
		if words = slices.Concat(strings.Split(words[0], "/"), words[1:]); len(words) != 2 || slices.Contains(words, "") {
			return q, in.misuse("%s comes first, and then a single TYPE NAME or TYPE/NAME", strings.Fields(in.command.argument)[0])
		}
	}
	words = append(words, "", "")
	q = objects.Query{Types: words[0], Name: words[1]}
	if in.has("selector") {
		q.Selector, _ = labels.Parse(in.text("selector")) // It was checked when it was set.
	}
	if q.Name != "" && q.Selector != nil {
		return q, in.misuse("give a name or -l, not both")
	}
	q.Namespace, err = in.namespace()
	return q, err
}

// namespace is "" for all of them. Of -n and -A, one that was typed outranks the other; if neither was, -A wins.
func (in *invocation) namespace() (string, error) {
	switch {
	case !in.on("all-namespaces"), in.typed["namespace"] && !in.typed["all-namespaces"]:
		return in.text("namespace"), nil
	case in.typed["namespace"]:
		return "", in.misuse("give -n or -A, not both")
	}
	return "", nil
}

func (in *invocation) keyring() (kube.Keyring, error) {
	if !in.has("encryption-config") {
		return kube.Keyring{}, nil
	}
	file, err := os.Open(in.text("encryption-config"))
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
		return keys, in.misuse("--encryption-config: %s: %w", file.Name(), err)
	case keys.Empty():
		return keys, in.misuse("--encryption-config: %s holds no key; it is the file that the API server's --encryption-provider-config names", file.Name())
	}
	return keys, nil
}

func (in *invocation) withObjects(ctx context.Context, use func(*backup.Backup, *objects.Snapshot) error) error {
	keys, err := in.keyring()
	if err != nil {
		return err
	}
	return withBackup(func(ctx context.Context, in *invocation, b *backup.Backup) error {
		snapshot, err := b.Objects(ctx, keys, in.out)
		if err != nil {
			return err
		}
		return use(b, snapshot)
	})(ctx, in)
}
