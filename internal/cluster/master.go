package cluster

import (
	"context"
	"errors"
	"path"
	"slices"
	"sync"

	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/etcd"
	"github.com/etcd-restore/etcd-restore/internal/hostfiles"
	"github.com/etcd-restore/etcd-restore/internal/units"
	"github.com/etcd-restore/etcd-restore/pkg/nodes"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// surveyMaster reads one machine. It fails only if the machine's files cannot be read.
func (s *surveyor) surveyMaster(ctx context.Context, connection *nodes.Node, planned *hostfiles.Change) (*Master, error) {
	m, err := s.identify(ctx, connection, planned)
	if err != nil {
		return nil, err
	}
	node := m.Kubelet.Node
	m.Etcd.Timeout, m.Etcd.Keys = s.ProbeTimeout, m.Keyring
	m.Etcd.User, m.Etcd.Password = s.EtcdUser, s.EtcdPassword
	m.Etcd.Prefix = m.flaggedPrefix()
	hasData := m.LayoutErr == nil && m.Role != APIOnly

	var group, runtime sync.WaitGroup
	defer runtime.Wait()
	group.Go(func() {
		m.readStatus(ctx)
		s.readData(ctx, m)
	})
	if s.purpose != ForBackup {
		if s.purpose != ForDiagnosis {
			group.Go(func() { m.PortsErr = m.probePorts(ctx) })
		}
		// These reads run in sequence, so that one SSH session is enough. The container runtime is the most likely to hang.
		if m.Runs, m.JournalErr = engine.ReadRuns(ctx, node); m.JournalErr == nil {
			m.LockHolder, m.JournalErr = engine.Holder(ctx, node)
		}
		if s.purpose.repairs() {
			m.Machine, m.MachineErr = ReadMachine(ctx, node)
		}
		// A kubelet may be unable to run until it has its new files.
		if m.UsesKubelet() && (m.Planned == nil || !m.Planned.RestartKubelet) {
			m.KubeletErr = m.Kubelet.Active(ctx)
		}
		m.readFolders(ctx)
		if s.purpose != ForDiagnosis && !m.IsBlank() && m.UsesKubelet() {
			m.readRestartRisk(ctx)
		}
		if hasData {
			m.Disk, m.DiskErr = m.readDisk(ctx)
		}
		if m.UsesKubelet() {
			runtime.Go(func() {
				m.Containers, m.RuntimeErr = m.Kubelet.Containers(ctx, slices.Concat(m.ControlPlane(), m.Others)...)
			})
		}
		if s.purpose != ForDiagnosis {
			runtime.Wait() // A diagnosis has no time to wait here, and must still read the database.
		}
	}
	group.Wait()
	if s.purpose == ForRestore && m.Status == nil && hasData {
		m.Machine, m.MachineErr = ReadMachine(ctx, node) // Its address may have changed.
	}
	if s.purpose == ForBackup && m.Status == nil && hasData {
		m.Disk, m.DiskErr = m.readDisk(ctx) // The database may hold the only list of the other members.
	}
	if m.Status == nil && m.Disk.DatabaseSize > 0 {
		// An unreadable database is a common reason for a restore, so it must not prevent one.
		if members, revision, err := snapshot.Peek(node.ReaderAt(ctx, path.Join(m.DataDir, "member/snap/db")), m.Disk.DatabaseSize); err == nil {
			m.Stored = &Stored{Members: members, Revision: revision}
		}
	}
	return m, nil
}

// readData reads what the survey needs of a running member's data.
func (s *surveyor) readData(ctx context.Context, m *Master) {
	if m.Serves() && !m.WaitsToBeAdded && (m.Role == EtcdOnly || m.IsUnit(staticpods.Etcd) || s.purpose != ForBackup) {
		m.readAPIServersAndSetup(ctx)
	}
}

// Identify reads what a machine's files say: its manifests, its platform and its credentials. It asks no server.
// planned may be nil.
func Identify(ctx context.Context, connection *nodes.Node, platforms []Detector, planned *hostfiles.Change) (*Master, error) {
	node := connection.ReadOnly()
	signs := slices.Clone(kubeletPaths)
	for _, platform := range platforms {
		signs = append(signs, platform.Signs()...)
	}
	m := &Master{Name: node.Address(), Address: node.Address(), Planned: planned, connection: connection}
	m.Kubelet = staticpods.Kubelet{Node: node, ParkingDir: ParkingDir}
	m.reader = &units.Reader{From: m, Hostname: m.Hostname}
	err := m.reader.Read(ctx, signs...)
	if err == nil {
		m.KubeletSettings, err = readKubelet(ctx, m.reader)
	}
	if err != nil {
		return nil, err
	}
	m.Kubelet.ManifestDir, m.Kubelet.RuntimeEndpoint = m.KubeletSettings.ManifestDir, m.KubeletSettings.RuntimeEndpoint
	files := Files(m.reader.Files())
	if err := m.readManifests(ctx); err != nil {
		return nil, err
	}
	if err := m.readEtcdConfig(ctx, files); err != nil {
		return nil, err
	}
	for _, m.detector = range platforms {
		if err := m.detector.Detect(ctx, m, files); !errors.Is(err, ErrNotMine) {
			return m, err
		}
	}
	return nil, ErrNotMine
}

// Reader reads the master's units, and has the files that have been read for them. It is for a Detector.
func (m *Master) Reader() *units.Reader { return m.reader }

func (m *Master) readManifests(ctx context.Context) error {
	files, err := m.ReadFiles(ctx, 1, m.Kubelet.ManifestDir, ParkingDir)
	manifests, problems := m.Kubelet.Among(files)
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
	// The API server's client certificate may be the very thing that is broken.
	if etcd.CredentialsRejected(err) && m.OwnEtcdTLS != nil {
		m.Etcd.TLS = m.OwnEtcdTLS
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

// Listens reports whether an address accepts a connection from a node. A timeout is an error, not false.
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
