package restore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/pkg/nodes"
)

var errStagedGone = errors.New("the staged data is gone")

// folders starts every script on a master's data. In a run's work folder, new/ appears whole when staging
// ends, and holds member/ until the swap; old/ receives the data from before. A log with a directory of
// its own has a second work folder there.
const folders = `
data=$1 wal=$2 run=$3 work=$4; shift 4
walwork=$wal/` + workFolder + `/$run
fail() { echo "$*" >&2; exit 1; }
`

func folderArgs(node *nodes.Node, m masterSpec, run string, more ...string) []string {
	args := []string{node.Path(m.DataDir), "", run, node.Path(m.workIn(run))}
	if m.WALDir != "" {
		args[1] = node.Path(m.WALDir)
	}
	return append(args, more...)
}

// onData runs a script that changes a master's data.
func (r *run) onData(ctx context.Context, m master, script string, args ...string) (string, error) {
	node := r.lock.Node(m.Name)
	out, err := node.Run(ctx, nodes.Command{Script: folders + script, Args: folderArgs(node, m.spec, r.ID, args...), Patience: r.syncPatience()})
	return strings.TrimSpace(string(out)), err
}

// syncPatience allows for syncing a whole database, during which a command is silent.
func (r *run) syncPatience() time.Duration { return 2*time.Minute + r.patience() }

// Each attempt has a folder of its own, since a cut link can leave the last one's upload running.
const beginScript = `
incoming=$1 owner=$2
if [ -d "$work/new" ]; then echo staged; exit; fi
for dir in "$data" ${wal:+"$wal"}; do
  [ -d "$dir" ] || { (umask 022; mkdir -p "$(dirname "$dir")"); mkdir "$dir"; chown "$owner" "$dir"; }
done
rm -rf "$work"/incoming-*
mkdir -p "$work/$incoming/member/snap" "$work/old"
if [ -z "$wal" ]; then mkdir "$work/$incoming/member/wal"
else rm -rf "$walwork"/incoming-* "$walwork/new"; mkdir -p "$walwork/$incoming" "$walwork/old"
fi`

// OpenSSL uses the processor's SHA instructions, and is four times as fast as a sha256sum that does not.
const digestFunction = `
digest() {
  case $(openssl dgst -sha256 -r </dev/null 2>/dev/null) in
    e3b0c44298fc1c14*) openssl dgst -sha256 -r ;;
    *) if command -v sha256sum >/dev/null; then sha256sum; else shasum -a 256; fi ;;
  esac
}`

// The digest is of the file as it was written. Taking it on the way, with tee, would cost twice the time.
const uploadScript = digestFunction + `
incoming=$1 part=$2 name=$3 decompressor=$4 want=$5 size=$6 length=$7
file=$work/$incoming/member/$part/$name
[ -z "$wal" ] || [ "$part" != wal ] || file=$walwork/$incoming/$name
unpack() { if [ "$decompressor" = cat ]; then cat; else "$decompressor" -dc; fi; }
unpack >"$file" || fail "$name arrived damaged, or could not be written whole"
got=$(digest <"$file")
[ "${got%% *}" = "$want" ] || fail "$name arrived damaged"
[ "$length" = "$size" ] || dd if=/dev/null of="$file" bs=1 seek="$length"
sync "$file"`

// mv copies silently across mounts, even between two of one filesystem. A hard link fails wherever a rename would.
const renameProbe = `
expect_rename() {
  rm -f "$2/.probe-$run"
  : >"$1/.probe"
  ln "$1/.probe" "$2/.probe-$run" || fail "$1 is not on the same mount as $2, so the swap would not be a rename"
  rm "$1/.probe" "$2/.probe-$run"
}`

const commitScript = renameProbe + `
incoming=$1 owner=$2
adopt() {
  expect_rename "$2" "$1"
  chown -R "$owner" "$2"
  if command -v selinuxenabled >/dev/null && selinuxenabled; then chcon -R --reference="$3" "$2"; fi
  sync "$2"
}
if [ -n "$wal" ]; then
  adopt "$wal" "$walwork/$incoming" "$wal"
  mv "$walwork/$incoming" "$walwork/new"
  sync "$walwork" "$walwork/.." "$wal"
fi
like=$data; [ ! -d "$data/member" ] || like=$data/member
adopt "$data" "$work/$incoming" "$like"
sync "$work/$incoming/member" "$work/$incoming/member"/*
[ -d "$work/new" ] || mv "$work/$incoming" "$work/new"
sync "$work" "$work/.." "$data" "$data/.."`

// stage puts a verified member directory beside the live one, while the cluster still serves (invariant 2).
func (r *run) stage(ctx context.Context, m master, moved io.Writer) error {
	incoming := "incoming-" + strings.ToLower(rand.Text()[:8])
	if err := r.stagePods(ctx, m, incoming); err != nil || m.spec.Joins {
		return err
	}
	if out, err := r.onData(ctx, m, beginScript, incoming, m.Disk.Owner); err != nil || out == "staged" {
		return err
	}
	p := r.payload
	if p == nil {
		return errStagedGone
	}
	own := p.members[m.Name]
	if err := r.upload(ctx, m, incoming, "snap", p.database[m.Disk.Decompressor], moved); err != nil {
		return err
	}
	if err := r.upload(ctx, m, incoming, "snap", own.snap, io.Discard); err != nil {
		return err
	}
	if err := r.upload(ctx, m, incoming, "wal", own.wal, io.Discard); err != nil {
		return err
	}
	_, err := r.onData(ctx, m, commitScript, incoming, m.Disk.Owner)
	return err
}

func (r *run) upload(ctx context.Context, m master, incoming, part string, u upload, moved io.Writer) error {
	file, err := os.Open(u.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	node := r.lock.Node(m.Name)
	_, err = node.Run(ctx, nodes.Command{
		Script:   folders + uploadScript,
		Args:     folderArgs(node, m.spec, r.ID, incoming, part, u.name, u.decompressor, u.sha256, strconv.FormatInt(u.size, 10), strconv.FormatInt(u.length, 10)),
		Stdin:    io.TeeReader(file, scaled{moved, float64(r.spec.Source.Size) / float64(max(info.Size(), 1))}),
		Patience: r.syncPatience(),
	})
	if err != nil {
		return fmt.Errorf("upload to %s: %w", m.spec.DataDir, err)
	}
	return nil
}

// scaled counts compressed bytes as the plain ones that they stand for.
type scaled struct {
	moved io.Writer
	ratio float64
}

func (s scaled) Write(p []byte) (int, error) {
	for left := int(float64(len(p)) * s.ratio); left > 0; left -= len(blank) {
		_, _ = s.moved.Write(blank[:min(left, len(blank))])
	}
	return len(p), nil
}

// The rename comes first: new/ without member/ would read as swapped. rmdir spares any folder that holds data.
const unstageScript = `
if [ -d "$work/new" ]; then
  [ -d "$work/new/member" ] || fail "the staged data is in use"
  mv "$work/new" "$work/incoming-unwanted-$$"
  sync "$work"
fi
if [ -d "$work/pods" ]; then
  [ ! -e "$work/pods/placed" ] || fail "the staged static pod resources are in use"
  mv "$work/pods" "$work/incoming-unwanted-pods-$$"
fi
rm -rf "$work"/incoming-* "$data/.probe-$run"
rmdir "$work/old" "$work" "${work%/*}" 2>/dev/null || :
if [ -n "$wal" ]; then
  rm -rf "$walwork"/incoming-* "$walwork/new" "$wal/.probe-$run"
  rmdir "$walwork/old" "$walwork" "${walwork%/*}" 2>/dev/null || :
fi`

func (r *run) unstage(ctx context.Context, m master) error {
	if r.Began(phaseEtcd) {
		return nil // It may hold writes by now, so only cleanup may delete it (invariant 3).
	}
	_, err := r.onData(ctx, m, unstageScript)
	return err
}
