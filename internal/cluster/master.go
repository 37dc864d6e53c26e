package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// surveyMaster reads one machine. It fails only if the machine's files cannot be read.
func (s *surveyor) surveyMaster(ctx context.Context, connection *nodes.Node) (*Master, error) {
	node := connection.ReadOnly()
	m := &Master{Address: node.Address(), connection: connection}
	files := fileSet{}
	if err := files.read(ctx, node, slices.Concat(startingPoints, openShiftSigns, []string{etcdPeerCert})...); err != nil {
		return nil, err
	}
	m.Kubelet = staticpods.Kubelet{Node: node, ParkingDir: ParkingDir}
	m.Kubelet.ManifestDir, m.Kubelet.RuntimeEndpoint = kubeletSettings(files)
	if err := m.readManifests(ctx); err != nil {
		return nil, err
	}
	if err := m.readPlatform(ctx, files); err != nil {
		return nil, err
	}

	m.Etcd.Timeout = s.Patience
	hasData := m.LayoutErr == nil && m.Role != APIOnly

	var group, runtime sync.WaitGroup
	defer runtime.Wait()
	group.Go(func() {
		if m.readStatus(ctx); m.Serves() && m.OpenShift == nil && (m.Role == EtcdOnly || s.purpose != ForBackup) {
			m.readLandmarks(ctx)
		}
	})
	if s.purpose != ForBackup {
		if s.purpose != ForDiagnosis {
			group.Go(func() { m.PortsErr = m.probePorts(ctx) })
		}
		// One after another, to need only one SSH session. The runtime is the likeliest to hang.
		if m.runs, m.JournalErr = engine.ReadRuns(ctx, node); m.JournalErr == nil {
			m.LockHolder, m.JournalErr = engine.Holder(ctx, node)
		}
		if s.purpose.repairs() {
			m.Machine, m.MachineErr = ReadMachine(ctx, node)
		}
		m.KubeletErr = m.Kubelet.Active(ctx)
		m.readFolders(ctx)
		if hasData {
			m.Disk, m.DiskErr = m.readDisk(ctx)
		}
		runtime.Go(func() {
			m.Containers, m.RuntimeErr = m.Kubelet.Containers(ctx, slices.Concat(m.ControlPlane(), m.Others)...)
		})
		if s.purpose != ForDiagnosis {
			runtime.Wait() // A diagnosis has no time to, and must still read the database.
		}
	}
	group.Wait()
	if s.purpose == ForBackup && m.Status == nil && hasData {
		m.Disk, m.DiskErr = m.readDisk(ctx) // Its database may be all that leads to the other members.
	}
	if m.Status == nil && m.Disk.DatabaseSize > 0 {
		// A database that cannot be read is a common reason for a restore, and no obstacle to it.
		if members, revision, err := snapshot.Peek(node.ReaderAt(ctx, path.Join(m.DataDir, "member/snap/db")), m.Disk.DatabaseSize); err == nil {
			m.Stored = &Stored{Members: members, Revision: revision}
		}
	}
	return m, nil
}

// readPlatform tells kubeadm from OpenShift by the machine's files, and reads its layout and credentials.
func (m *Master) readPlatform(ctx context.Context, files fileSet) error {
	m.Name = m.Address
	if m.LayoutErr = refuseTopology(files, m.Pods); m.LayoutErr != nil {
		return nil
	}
	if m.isOpenShift(files) {
		return m.readOpenShift(ctx, files)
	}
	m.Name, m.Layout, m.LayoutErr = readLayout(m.Pods)
	m.Name, m.Role = cmp.Or(m.Name, m.Address), roleOf(m.Pods, files[adminLogin] != nil)
	if m.Role == APIOnly {
		m.APIURL, m.LayoutErr = apiURL(m.Pods[staticpods.APIServer].Flags(), "localhost"), nil
	} else if errors.Is(m.LayoutErr, ErrNoEtcd) {
		m.LayoutErr = fmt.Errorf("%w in %s", ErrNoEtcd, m.Kubelet.ManifestDir)
		if len(m.Pods) == 0 && files[kubeletLogin] == nil && files[adminLogin] == nil && files[etcdPeerCert] == nil {
			m.LayoutErr = fmt.Errorf("%w, and %w", m.LayoutErr, ErrBlank)
		}
	}
	if err := m.readCredentials(ctx, files); err != nil {
		return err
	}
	if _, hasEtcd := m.Pods[staticpods.Etcd]; !hasEtcd {
		m.Name = m.Kubelet.NodeName
	} else if m.Role == EtcdOnly && files[kubeletLogin] == nil {
		return m.readHostname(ctx)
	}
	return nil
}

func (m *Master) readManifests(ctx context.Context) error {
	manifests, problems, err := m.Kubelet.Find(ctx)
	m.Pods, m.Unparsed = map[staticpods.Component]staticpods.Manifest{}, problems
	for i, manifest := range manifests {
		switch first := slices.IndexFunc(manifests, manifest.SamePod); {
		case first < i && manifest.Component != "":
			m.Duplicates = append(m.Duplicates, [2]string{manifests[first].File, manifest.File})
		case first < i:
			m.OtherDuplicates = append(m.OtherDuplicates, [2]string{manifests[first].File, manifest.File})
		case manifest.Component != "":
			m.Pods[manifest.Component] = manifest
		default:
			m.Others = append(m.Others, manifest)
		}
	}
	return err
}

func (m *Master) readStatus(ctx context.Context) {
	if m.ClientURL == "" {
		m.StatusErr = m.LayoutErr
		return
	}
	status, err := m.Etcd.Status(ctx)
	// The API server's login may be the very thing that is broken.
	if etcd.LoginFailed(err) && m.ownLogin != nil {
		m.Etcd.TLS = m.ownLogin
		status, err = m.Etcd.Status(ctx)
	}
	if m.StatusErr = err; err == nil {
		m.Status = &status
	}
}

func (m *Master) probePorts(ctx context.Context) error {
	for _, address := range m.Ports() {
		open, err := Listens(ctx, m.Kubelet.Node, address)
		if err != nil {
			return err
		}
		if open {
			m.Listening = append(m.Listening, address)
		}
	}
	return nil
}

// Listens reports whether an address accepts a connection from a node. Silence is an error, not a no.
func Listens(ctx context.Context, from *nodes.Node, address string) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, etcd.DefaultTimeout)
	defer cancel()
	conn, err := from.Dial(ctx, address)
	if errors.Is(err, nodes.ErrRefused) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_ = conn.Close()
	return true, nil
}

const diskScript = `
data=$1 wal=$2 state=$3
existing() { while [ ! -d "$1" ]; do set -- "$(dirname "$1")"; done; printf %s "$1"; }
# Prints the free KiB and the mount point.
filesystem() { df -Pk "$1" | tail -n 1 | { read -r _ _ _ free _ mount; printf '%s %s' "$free" "$mount"; }; }
here=$(filesystem "$(existing "$data")")
echo "free ${here%% *}"
there=$(filesystem "$(existing "$state")")
[ "${there#* }" = "${here#* }" ] && [ ! -L "$data" ] || echo own-mount yes
printf archives
for archive in "$data"/member-removed-archive-*; do [ ! -d "$archive" ] || printf ' %s' "${archive##*/}"; done
echo
[ -z "$wal" ] || { there=$(filesystem "$(existing "$wal")"); echo "wal-free ${there%% *}"; }
for part in member member/snap member/wal; do
  if [ -L "$data/$part" ]; then echo "obstacle $part is a symbolic link"
  elif [ -d "$data/$part" ]; then
    there=$(filesystem "$data/$part")
    [ "${there#* }" = "${here#* }" ] || echo "obstacle $part is a mount point"
  elif [ -e "$data/$part" ] && [ $part = member ]; then echo "obstacle member is not a folder"
  fi
done
field() { set -f; set -- $(ls -dnL "$1"); set +f; user=$3 group=$4 size=$5; }
user=$(id -u) group=$(id -g)
[ ! -d "$data" ] || field "$data"
[ ! -d "$data/member" ] || { field "$data/member"; echo data yes; }
echo "owner $user:$group"
[ ! -f "$data/member/snap/db" ] || { field "$data/member/snap/db"; echo "size $size"; }
for program in zstd gzip; do
  if command -v $program >/dev/null; then echo "decompressor $program"; fi
done
echo "clock $(date +%s)"`

func (m *Master) readDisk(ctx context.Context) (Disk, error) {
	node := m.Kubelet.Node
	args := []string{node.Path(m.DataDir), "", node.Path(engine.StateDir)}
	if m.WALDir != "" {
		args[1] = node.Path(m.WALDir)
	}
	out, err := node.Run(ctx, nodes.Command{Script: diskScript, Args: args, ReadOnly: true})
	if err != nil {
		return Disk{}, fmt.Errorf("look at %s: %w", m.DataDir, err)
	}
	values := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		values[key] = cmp.Or(values[key], value)
	}
	number := func(key string) int64 {
		n, bad := strconv.ParseInt(cmp.Or(values[key], "0"), 10, 64)
		if bad != nil {
			err = fmt.Errorf("look at %s: %q is not a number for %s", m.DataDir, values[key], key)
		}
		return n
	}
	disk := Disk{
		HasData: values["data"] != "", DatabaseSize: number("size"), Owner: values["owner"],
		Free: number("free") << 10, WALFree: number("wal-free") << 10,
		OwnMount: values["own-mount"] != "", Archives: strings.Fields(values["archives"]),
		Obstacle: values["obstacle"], Decompressor: values["decompressor"], Clock: time.Unix(number("clock"), 0),
	}
	if uid, set := m.Pods[staticpods.Etcd].User(); set {
		_, group, _ := strings.Cut(disk.Owner, ":")
		disk.Owner = fmt.Sprintf("%d:%s", uid, group)
	}
	return disk, err
}
