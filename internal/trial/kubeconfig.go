package trial

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"k8s.io/client-go/tools/clientcmd"
)

// CheckKubeconfig refuses a path that has anything but the kubeconfig of an earlier trial, which a killed command leaves.
func CheckKubeconfig(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		_, err = os.Stat(filepath.Dir(path))
		return err
	}
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		if config, err := clientcmd.LoadFromFile(path); err == nil && len(config.Clusters) == 1 && config.Clusters[contextName] != nil {
			return nil
		}
	}
	return fmt.Errorf("%s exists, and would be overwritten; name a new file", path)
}

// WriteKubeconfig makes the file appear whole, so that a script can wait for it. remove deletes it, unless it has changed since.
func (c *Cluster) WriteKubeconfig(path string) (remove func(), err error) {
	text, err := c.credentials.kubeconfig(c.Server)
	if err = cmp.Or(err, CheckKubeconfig(path)); err != nil {
		return nil, err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".etcd-restore-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.Remove(draft.Name()) }()
	_, err = draft.Write(text)
	if err = errors.Join(err, draft.Close()); err != nil {
		return nil, err
	}
	return func() {
		// kubectl config set-context rewrites the file, so only its server says whose it is.
		if config, err := clientcmd.LoadFromFile(path); err == nil && len(config.Clusters) == 1 && config.Clusters[contextName] != nil && config.Clusters[contextName].Server == c.Server {
			_ = os.Remove(path)
		}
	}, os.Rename(draft.Name(), path)
}
