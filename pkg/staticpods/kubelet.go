package staticpods

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

// Kubelet manages the static pods of one node. Every method that changes something can be
// repeated, also after it was cut off half-way.
type Kubelet struct {
	Node *nodes.Node
	// NodeName is the suffix that the kubelet gives to its static pods' names.
	NodeName string
	// ManifestDir is the folder that the kubelet watches.
	ManifestDir string
	// ParkingDir keeps parked manifests. It must not be in ManifestDir, where the kubelet loads every file.
	ParkingDir string
	// RuntimeEndpoint is the container runtime's socket. If it is empty, crictl's own setting is used.
	RuntimeEndpoint string
}

// Find returns the manifests that the kubelet sees, and the parked ones that they do not supersede.
// Files that define no pod are returned as problems; the kubelet ignores them too.
func (k Kubelet) Find(ctx context.Context) (manifests []Manifest, problems []error, err error) {
	files, err := k.Node.ReadFiles(ctx, 1, k.ManifestDir, k.ParkingDir)
	if err != nil {
		return nil, nil, err
	}
	manifests, problems = k.Among(files)
	return manifests, problems, nil
}

// Among is Find for files that have been read already: those of ManifestDir, and then those of ParkingDir.
func (k Kubelet) Among(files []nodes.File) (manifests []Manifest, problems []error) {
	for _, file := range files {
		name := path.Base(file.Path)
		if strings.HasPrefix(name, ".") {
			continue
		}
		m, err := Parse(name, file.Data)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		m.Parked = path.Dir(file.Path) == path.Clean(k.ParkingDir)
		if !m.Parked || !slices.ContainsFunc(manifests, m.SamePod) {
			manifests = append(manifests, m)
		}
	}
	return manifests, problems
}

// SamePod reports whether two manifests define one pod.
func (m Manifest) SamePod(other Manifest) bool {
	return m.Namespace == other.Namespace && m.Name == other.Name
}

// Park moves manifests to ParkingDir, where the kubelet does not see them. That does not prove that their pods stop; see Stop.
func (k Kubelet) Park(ctx context.Context, manifests ...Manifest) error {
	args := []string{k.Node.Path(k.ManifestDir), k.Node.Path(k.ParkingDir)}
	for _, m := range manifests {
		args = append(args, m.File)
	}
	if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("park_manifests"), Args: args}); err != nil {
		return fmt.Errorf("move the manifests to %s: %w", k.ParkingDir, err)
	}
	return nil
}

// Return puts a parked manifest back, with the content that m has now. If the file is back already, it stays as it is.
func (k Kubelet) Return(ctx context.Context, m Manifest) error {
	_, err := k.Unpark(ctx, m)
	return err
}

// Unpark is Return, and also reports whether this call moved the manifest. If it did not, the pod may be running.
func (k Kubelet) Unpark(ctx context.Context, m Manifest) (moved bool, err error) {
	out, err := k.Node.Run(ctx, nodes.Command{
		Script: scripts.Call("return_manifest"),
		Args:   []string{k.Node.Path(k.ManifestDir), k.Node.Path(k.ParkingDir), m.File, fmt.Sprint(len(m.text))},
		Stdin:  bytes.NewReader(m.text),
	})
	if err != nil {
		return false, fmt.Errorf("move %s back to the manifests folder: %w", m.File, err)
	}
	return bytes.HasSuffix(out, []byte("moved\n")), nil
}

// Nudge makes the kubelet read a manifest again. A kubelet that is just starting can miss a new file for 20 seconds.
func (k Kubelet) Nudge(ctx context.Context, m Manifest) error {
	_, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("touch_manifest"), Args: []string{k.Node.Path(path.Join(k.ManifestDir, m.File))}})
	return err
}

// Restart restarts the kubelet's service, which leaves containers running.
func (k Kubelet) Restart(ctx context.Context) error {
	if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("restart_kubelet")}); err != nil {
		return fmt.Errorf("restart the kubelet: %w", err)
	}
	return nil
}

// Active returns an error unless the kubelet's service is running.
func (k Kubelet) Active(ctx context.Context) error {
	if _, err := k.Node.Run(ctx, nodes.Command{Script: scripts.Call("require_active_kubelet"), ReadOnly: true}); err != nil {
		return fmt.Errorf("systemctl is-active kubelet: %w", err)
	}
	return nil
}

// LogTail returns the last lines that a pod's main container wrote, or "" if it has no log.
func (k Kubelet) LogTail(ctx context.Context, m Manifest, lines int) (string, error) {
	out, err := k.Node.Run(ctx, nodes.Command{
		Script: scripts.Call("print_log_tail"),
		Args:   []string{k.Node.Path("/var/log/pods/" + m.Namespace + "_" + k.podName(m)), m.main().Name, fmt.Sprint(lines)},

		ReadOnly: true,
	})
	return strings.TrimSpace(string(out)), err
}

func (k Kubelet) podName(m Manifest) string { return m.Name + "-" + strings.ToLower(k.NodeName) }
