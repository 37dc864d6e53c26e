package etcd

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/etcd-restore/etcd-restore/internal/kube"
)

// The search for prefixes is bounded, since it is part of reading the status of an etcd of any size.
const (
	searchPageKeys = 256
	searchPages    = 24
	searchDepth    = 16
)

// Prefixes returns those of the Kubernetes clusters in the member's data: the usual ones first, and then the oldest.
// It needs no quorum.
func (e Endpoint) Prefixes(ctx context.Context) (prefixes []kube.Prefix, err error) {
	err = e.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		found, err := searchNamespaces(ctx, client)
		prefixes = found.prefixes()
		return err
	})
	return prefixes, err
}

// namespaces are the values that may be a cluster's kube-system namespace, by key.
type namespaces map[string]*mvccpb.KeyValue

// read keeps those of the keys that exist.
func (n namespaces) read(ctx context.Context, client *clientv3.Client, keys ...string) error {
	for batch := range slices.Chunk(keys, valuesAtOnce) {
		var gets []clientv3.Op
		for _, key := range batch {
			gets = append(gets, clientv3.OpGet(key, clientv3.WithSerializable()))
		}
		answer, err := client.Txn(ctx).Then(gets...).Commit()
		if err != nil {
			return err
		}
		for _, response := range answer.Responses {
			for _, pair := range response.GetResponseRange().GetKvs() {
				n[string(pair.Key)] = pair
			}
		}
	}
	return nil
}

// prefixes puts older clusters first, so that a cluster that is added later does not change which one is taken.
func (n namespaces) prefixes() []kube.Prefix {
	var finder kube.PrefixFinder
	for _, pair := range slices.SortedFunc(maps.Values(n), func(a, b *mvccpb.KeyValue) int {
		return cmp.Or(cmp.Compare(a.CreateRevision, b.CreateRevision), slices.Compare(a.Key, b.Key))
	}) {
		finder.Add(string(pair.Key), pair.Value)
	}
	return finder.Prefixes()
}

// readSystemNamespace returns the cluster's prefix and its kube-system namespace, as far as there are any and the credentials may read them.
// A prefix that is given stands even without data, so that an emptied cluster is not mistaken for its neighbour.
func readSystemNamespace(ctx context.Context, client *clientv3.Client, given kube.Prefix) (kube.Prefix, *mvccpb.KeyValue) {
	candidates := kube.UsualPrefixes()
	if given != "" {
		candidates = []kube.Prefix{given}
	}
	for _, prefix := range candidates {
		if found, err := client.Get(ctx, prefix.Key(kube.SystemNamespace), clientv3.WithSerializable()); err == nil && len(found.Kvs) == 1 {
			return prefix, found.Kvs[0]
		}
	}
	if given != "" {
		return given, nil
	}
	found, _ := searchNamespaces(ctx, client) // The rest of the status is of use without it.
	prefix := cmp.Or(found.prefixes()...)
	return prefix, found[prefix.Key(kube.SystemNamespace)]
}

// searchNamespaces pages through the keys that start with a slash. etcd cannot search by a key's end, so after a full
// page it tries each folder above the page's last key as a prefix. It then skips the rest of that cluster, or else of
// the folder that has filled the page.
func searchNamespaces(ctx context.Context, client *clientv3.Client) (namespaces, error) {
	found, from := namespaces{}, "/"
	for range searchPages {
		page, err := client.Get(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd("/")),
			clientv3.WithLimit(searchPageKeys), clientv3.WithKeysOnly(), clientv3.WithSerializable())
		if err != nil || len(page.Kvs) == 0 {
			return found, err
		}
		first, last := string(page.Kvs[0].Key), string(page.Kvs[len(page.Kvs)-1].Key)
		var keys []string
		for _, pair := range page.Kvs {
			if key := string(pair.Key); strings.HasSuffix(key, "/"+kube.SystemNamespace) {
				keys = append(keys, key)
			}
		}
		folders := foldersAbove(last)
		for _, folder := range folders {
			keys = append(keys, folder+kube.SystemNamespace)
		}
		if err := found.read(ctx, client, keys...); err != nil || !page.More {
			return found, err
		}
		from = last + "\x00"
		for _, folder := range folders[1:] {
			if strings.HasPrefix(first, folder) || found[folder+kube.SystemNamespace] != nil {
				from = clientv3.GetPrefixRangeEnd(folder)
			}
			if found[folder+kube.SystemNamespace] != nil {
				break
			}
		}
	}
	return found, nil
}

// foldersAbove returns "/", "/a/" and "/a/b/" for /a/b/c.
func foldersAbove(key string) (folders []string) {
	for i := 0; i < len(key) && len(folders) < searchDepth; i++ {
		if key[i] == '/' {
			folders = append(folders, key[:i+1])
		}
	}
	return folders
}
