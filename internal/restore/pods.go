package restore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/ocp"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// On OpenShift a run's work folder also has pods/, which appears whole. before/ is what the master ran: the
// operators use revision numbers again after a restore, and overwrite those folders. after/ is what is put back,
// and replaced/ the folders that had the same names. The file "placed" exists while any may be swapped.
const podFolders = `
pods=$work/pods resources=$1; shift
sync_tree() { find "$1" -exec sync {} +; }
`

const stagePodsScript = podFolders + digestFunction + renameProbe + `
incoming=$work/$1 want=$2
if [ -d "$pods" ]; then cat >/dev/null; exit; fi
mkdir -p "$incoming/replaced" "$work/old"
[ ! -d "$data" ] || expect_rename "$incoming" "$data"
got=$(tee "$incoming/files.tar" | digest)
[ "${got%% *}" = "$want" ] || fail "the static pod resources arrived damaged"
tar -xpmf "$incoming/files.tar" -C "$incoming"
rm "$incoming/files.tar"
for folder in "$incoming"/after/static-pod-resources/*; do
  [ ! -d "$folder" ] || [ ! -e "$resources/${folder##*/}" ] || cp -pR "$resources/${folder##*/}" "$incoming/replaced/"
done
sync_tree "$incoming"
[ -d "$pods" ] || mv "$incoming" "$pods"
sync "$work" "$work/.." "$work/../.."`

// The copy takes its SELinux label from where it is made. The pruner would fail on a draft that was named like a revision.
const placing = podFolders + `
place() {
  draft=$resources/.etcd-restore-draft
  rm -rf "$draft"
  cp -pR "$1" "$draft"
  sync_tree "$draft"
  rm -rf "${resources:?}/${1##*/}"
  mv "$draft" "$resources/${1##*/}"
}
`

const placeScript = placing + `
held; : >"$pods/placed"; sync "$pods"
for folder in "$pods"/after/static-pod-resources/*; do place "$folder"; done
sync "$resources"`

const unplaceScript = placing + `
[ -e "$pods/placed" ] || exit 0
for folder in "$pods"/after/static-pod-resources/*; do
  name=${folder##*/}
  if [ -d "$pods/replaced/$name" ]; then place "$pods/replaced/$name"; else rm -rf "${resources:?}/$name"; fi
done
rm -rf "$resources/.etcd-restore-draft"
sync "$resources"
rm "$pods/placed"; sync "$pods"`

func (r *run) stagePods(ctx context.Context, m master, incoming string) error {
	if r.spec.OpenShift == nil {
		return nil
	}
	files := ocp.Files{}
	for folder, resources := range map[string]ocp.Resources{"before": m.OpenShift.Resources, "after": r.putBack[m.Name]} {
		for name, file := range resources.Files() {
			files[path.Join(folder, name)] = file
		}
	}
	var archive bytes.Buffer
	if err := ocp.WriteTar(&archive, files, time.Now()); err != nil {
		return err
	}
	sum, node := sha256.Sum256(archive.Bytes()), r.lock.Node(m.Name)
	_, err := node.Run(ctx, nodes.Command{
		Script: folders + stagePodsScript, Stdin: &archive, Patience: r.syncPatience(),
		Args: folderArgs(node, m.spec, r.ID, node.Path(ocp.ResourcesDir), incoming+"-pods", hex.EncodeToString(sum[:])),
	})
	return err
}

// onPutBack runs placeScript or unplaceScript, on a master that has something put back.
func (r *run) onPutBack(ctx context.Context, m master, script string) error {
	if len(m.spec.PutBack) == 0 {
		return nil
	}
	_, err := r.onData(ctx, m, script, m.Kubelet.Node.Path(ocp.ResourcesDir))
	return err
}

// manifestToStart is the master's own, unless the run puts another back.
func (r *run) manifestToStart(ctx context.Context, m master, component staticpods.Component) (staticpods.Manifest, error) {
	if r.Kind == kindReplace {
		return r.joiningManifest(m, component, r.memberList)
	}
	if !slices.ContainsFunc(m.spec.PutBack, func(folder string) bool { return strings.HasPrefix(folder, string(component)+"-pod-") }) {
		return m.Pods[component], nil
	}
	staged := path.Join(m.spec.workIn(r.ID), "pods/after/manifests", ocp.OperandOf(component).ManifestFile())
	files, err := m.Kubelet.Node.ReadFiles(ctx, 0, staged)
	if err != nil {
		return staticpods.Manifest{}, err
	}
	if len(files) == 0 {
		return staticpods.Manifest{}, fmt.Errorf("the staged manifest %s is gone", staged)
	}
	return staticpods.Parse(m.Pods[component].File, files[0].Data)
}

const standInScript = `
live=$1 parked=$2 file=$3 size=$4
if [ -e "$live/$file" ] || [ -e "$parked/$file" ]; then cat >/dev/null; exit; fi
mkdir -p "$parked"
cat >"$parked/.$file.$$"
[ $(wc -c <"$parked/.$file.$$") -eq "$size" ] || { echo "$file arrived cut short" >&2; exit 1; }
sync "$parked/.$file.$$"
mv "$parked/.$file.$$" "$parked/$file"`

// park takes the four manifests away. One that is missing is parked from the copy that stands in for it.
func (r *run) park(ctx context.Context, m master) error {
	k := r.kubelet(m)
	for _, pod := range m.ControlPlane() {
		if m.OnDisk(pod.Component) != nil {
			continue
		}
		args := []string{k.Node.Path(k.ManifestDir), k.Node.Path(k.ParkingDir), pod.File, strconv.Itoa(len(pod.Text()))}
		if _, err := k.Node.Run(ctx, nodes.Command{Script: standInScript, Args: args, Stdin: bytes.NewReader(pod.Text())}); err != nil {
			return fmt.Errorf("park %s: %w", pod.File, err)
		}
	}
	return k.Park(ctx, m.ControlPlane()...)
}

// The arguments are the archives that were there before the run, and are not ours to move.
const archivesScript = `
for archive in "$data"/member-removed-archive-*; do
  case " $* " in *" ${archive##*/} "*) continue ;; esac
  [ -d "$archive" ] || continue
  mv "$archive" "$work/${archive##*/}-$$"
  sync "$data" "$work"
  echo moved
done`

// moveArchives clears up after a member that started late. Its pod sets the staged data aside and
// fetches the same from the leader, and what it leaves would stop the vendor's scripts.
func (r *run) moveArchives(ctx context.Context, m master) error {
	if m.OpenShift == nil {
		return nil
	}
	out, err := r.onData(ctx, m, archivesScript, m.spec.Archives...)
	if out != "" && r.Kind != kindReplace {
		r.report.Note("%s started after the others and took its data from the leader, which is normal; its unused copy is now in %s", m.Name, m.spec.workIn(r.ID))
	}
	return err
}
