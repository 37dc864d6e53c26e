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

// Kubelet is the static pod machinery of one node. Every method that changes something can be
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
	return manifests, problems, nil
}

// SamePod reports whether two manifests define one pod.
func (m Manifest) SamePod(other Manifest) bool {
	return m.Namespace == other.Namespace && m.Name == other.Name
}

// foldersScript takes the two folders off the arguments. If they were one, the only copy of a manifest would be removed.
const foldersScript = `
live=$1 parked=$2; shift 2
if [ "$live" -ef "$parked" ]; then echo "$live and $parked are the same folder" >&2; exit 1; fi`

// The folders may be on different filesystems, so the copy is made durable before the original goes.
const parkScript = foldersScript + `
mkdir -p "$parked"
for file; do
  if [ -e "$live/$file" ]; then
    cp -p "$live/$file" "$parked/.$file.$$"
    sync "$parked/.$file.$$"
    mv -f "$parked/.$file.$$" "$parked/$file"
  elif [ ! -e "$parked/$file" ]; then
    echo "$file is neither in $live nor in $parked" >&2; exit 1
  fi
done
sync "$parked" "$parked/.."
for file; do rm -f "$live/$file" "$parked/.$file".[0-9]*; done
sync "$live"`

// Park takes manifests out of the kubelet's sight. That does not prove that their pods stop; see Stop.
func (k Kubelet) Park(ctx context.Context, manifests ...Manifest) error {
	args := []string{k.Node.Path(k.ManifestDir), k.Node.Path(k.ParkingDir)}
	for _, m := range manifests {
		args = append(args, m.File)
	}
	if _, err := k.Node.Run(ctx, nodes.Command{Script: parkScript, Args: args}); err != nil {
		return fmt.Errorf("park the manifests: %w", err)
	}
	return nil
}

// The kubelet ignores a name that starts with a dot, so it never sees half a file.
// The copy is there for its owner and mode. An attempt that was killed leaves its draft to the next.
const returnScript = foldersScript + `
file=$1 size=$2
if [ ! -e "$live/$file" ]; then
  draft=$live/.$file.returning-$$
  trap 'command rm -f "$draft"' EXIT
  cp -p "$parked/$file" "$draft"
  cat >"$draft"
  [ $(wc -c <"$draft") -eq "$size" ] || { echo "$file arrived cut short" >&2; exit 1; }
  sync "$draft"
  mv "$draft" "$live/$file"
fi
sync "$live"
rm -f "$parked/$file" "$live/.$file".returning-*`

// Return puts a parked manifest back, with the content that m has now. If the file is back already, it stays as it is.
func (k Kubelet) Return(ctx context.Context, m Manifest) error {
	_, err := k.Node.Run(ctx, nodes.Command{
		Script: returnScript,
		Args:   []string{k.Node.Path(k.ManifestDir), k.Node.Path(k.ParkingDir), m.File, fmt.Sprint(len(m.text))},
		Stdin:  bytes.NewReader(m.text),
	})
	if err != nil {
		return fmt.Errorf("return %s: %w", m.File, err)
	}
	return nil
}

// Nudge makes the kubelet read a manifest again. One that was just starting can miss a new file for 20 seconds.
func (k Kubelet) Nudge(ctx context.Context, m Manifest) error {
	_, err := k.Node.Run(ctx, nodes.Command{Script: `touch -c "$1"`, Args: []string{k.Node.Path(path.Join(k.ManifestDir, m.File))}})
	return err
}

// Restart restarts the kubelet's service, which leaves containers running.
func (k Kubelet) Restart(ctx context.Context) error {
	if _, err := k.Node.Run(ctx, nodes.Command{Script: "systemctl restart kubelet"}); err != nil {
		return fmt.Errorf("restart the kubelet: %w", err)
	}
	return nil
}

// Active returns an error unless the kubelet's service is running.
func (k Kubelet) Active(ctx context.Context) error {
	if _, err := k.Node.Run(ctx, nodes.Command{Script: "systemctl is-active kubelet >&2", ReadOnly: true}); err != nil {
		return fmt.Errorf("systemctl is-active kubelet: %w", err)
	}
	return nil
}

// LogTail returns the last lines that a pod's main container wrote, or "" if it has no log.
func (k Kubelet) LogTail(ctx context.Context, m Manifest, lines int) (string, error) {
	out, err := k.Node.Run(ctx, nodes.Command{
		Script: `newest=$(ls -t "$1"_*/"$2"/*.log 2>/dev/null | head -n 1); [ -z "$newest" ] || tail -n "$3" "$newest"`,
		Args:   []string{k.Node.Path("/var/log/pods/" + m.Namespace + "_" + k.podName(m)), m.main().Name, fmt.Sprint(lines)},

		ReadOnly: true,
	})
	return strings.TrimSpace(string(out)), err
}

func (k Kubelet) podName(m Manifest) string { return m.Name + "-" + strings.ToLower(k.NodeName) }
