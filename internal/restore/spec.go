package restore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
	"github.com/etcd-restore/etcd-restore/internal/history"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// The kinds of run, named as their commands are. A rollback heads for the data from before a restore or a recovery.
const (
	kindRestore  = "restore"
	kindRecover  = "recover-quorum"
	kindReplace  = "replace-member"
	kindRollback = "rollback"
)

// spec is everything that was decided before a run began. It is stored in the journal, so that any
// machine makes the same plan from it. docs/formats.md documents each field.
type spec struct {
	Source Source `json:"source"`
	// Supersedes is the run that stands again if this one is undone.
	Supersedes string       `json:"supersedes,omitempty"`
	Token      string       `json:"token"`
	ClusterID  string       `json:"clusterID"`
	Revision   int64        `json:"revision"`
	Masters    []masterSpec `json:"masters"`
	// Excluded are the members that are left out.
	Excluded []snapshot.Member `json:"excluded,omitempty"`
	// LeftOutAt is the highest revision that their cluster was seen at. It is 0 if no master had that cluster's data.
	LeftOutAt int64 `json:"leftOutAt,omitempty"`
	// OtherEtcd are the types that the run leaves as they are, since the API servers keep them in another etcd.
	OtherEtcd kube.OtherEtcd `json:"otherEtcd,omitempty"`
	Uncordon  []string       `json:"uncordon,omitempty"`
	Cordon    []string       `json:"cordon,omitempty"`
	// Settled lists the nodes of Uncordon that have been dealt with. It is the one field that changes during a run.
	Settled []string `json:"settled,omitempty"`
	// Choices are a restore's flags that hold it back, as words, for a hint that starts it again.
	Choices []string `json:"choices,omitempty"`
	// Secrets are read back at the end, as NAMESPACE/NAME.
	Secrets   []string       `json:"secrets,omitempty"`
	OpenShift *openShiftSpec `json:"openShift,omitempty"`
	// Undoes is the kind of run that a rollback goes back from, unless that is a restore.
	Undoes  string       `json:"undoes,omitempty"`
	Replace *Replacement `json:"replace,omitempty"`
}

// Source is where a run's data comes from: a backup, what an earlier run kept on a master, or a surviving member.
type Source struct {
	Backup   string `json:"backup,omitempty"`
	KeptBy   string `json:"keptBy,omitempty"`
	Master   string `json:"master,omitempty"`
	SHA256   string `json:"sha256"`
	Revision int64  `json:"revision"`
	Size     int64  `json:"size"`

	// ByRunID is true of a rollback that named the run to go back to, and of the runs that turn back from such a one.
	ByRunID bool `json:"byRunID,omitempty"`
	// Replayed is set if the backup was taken on to a point in its store's change log.
	Replayed *history.Replayed `json:"replayed,omitempty"`
	Survivor *Survivor         `json:"survivor,omitempty"`
}

// is also knows a second replay to the same point, whose file may differ.
func (s Source) is(b *backup.Backup) bool {
	return s.SHA256 == b.File.Info().SHA256 || s.Replayed != nil && b.Replayed != nil && s.Revision == b.Replayed.Revision && s.Replayed.Mark == b.Replayed.Mark
}

type masterSpec struct {
	Name     string   `json:"name"`
	ID       string   `json:"id"`
	PeerURLs []string `json:"peerURLs"`
	// APIURL is set, and the data's fields are not, for a master whose etcd is on other machines.
	APIURL  string `json:"apiURL,omitempty"`
	DataDir string `json:"dataDir"`
	WALDir  string `json:"walDir,omitempty"`
	HadData bool   `json:"hadData"`
	// Served is true if the master's etcd answered before the run, and Listening lists the ports that did.
	Served    bool     `json:"served"`
	Listening []string `json:"listening,omitempty"`
	// Parked lists the manifests that were parked already, and that an undo leaves so.
	Parked         []string `json:"parked,omitempty"`
	RestartKubelet bool     `json:"restartKubelet"`
	// OnlyIfStuck puts the restart off until a pod fails to come back.
	OnlyIfStuck bool `json:"onlyIfStuck,omitempty"`
	// Others has the running containers of the other static pods, by manifest.
	Others map[string][]string `json:"others,omitempty"`

	// The rest is for OpenShift. WorkDir holds the runs' folders, if those are not in the data directory.
	WorkDir string `json:"workDir,omitempty"`
	// Joins is true of a master that is emptied, and left to the operators.
	Joins bool `json:"joins,omitempty"`
	// PutBack lists the revisions that start in place of the master's own.
	PutBack []string `json:"putBack,omitempty"`
	// Archives were in the data directory before the run.
	Archives []string `json:"archives,omitempty"`
}

// A run stages and keeps data inside the data directory, since that may be a mount point. On OpenShift
// it does so beside it where it can, since the vendor's scripts stop at stray files there.
const (
	workFolder = "etcd-restore"
	workBeside = engine.StateDir + "/data"
)

func (m masterSpec) hasEtcd() bool { return m.APIURL == "" }

func (m masterSpec) member() snapshot.Member {
	if !m.hasEtcd() {
		return snapshot.Member{Name: m.Name, PeerURLs: []string{m.APIURL}}
	}
	return snapshot.Member{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs}
}

func (m masterSpec) workIn(run string) string {
	return path.Join(cmp.Or(m.WorkDir, path.Join(m.DataDir, workFolder)), run)
}

func (m masterSpec) keptIn(run string) string { return path.Join(m.workIn(run), "old") }

// journal is a run with its spec read.
type journal struct {
	engine.Run
	spec spec
}

// forwards is true of the runs that resume finishes and rollback undoes.
func (j journal) forwards() bool { return j.Kind != kindRollback }

// origin is the run's kind, or for a rollback that of the run that it goes back from.
func (j journal) origin() string {
	if j.forwards() {
		return j.Kind
	}
	return cmp.Or(j.spec.Undoes, kindRestore)
}

func readJournals(runs []engine.Run) ([]journal, error) {
	journals := make([]journal, len(runs))
	for i, run := range runs {
		j := journal{Run: run}
		if !slices.Contains([]string{kindRestore, kindRecover, kindReplace, kindRollback}, run.Kind) {
			return nil, fmt.Errorf("run %s is a %s, which this version of etcd-restore does not know; use a newer one", run.ID, run.Kind)
		}
		if err := json.Unmarshal(run.Spec, &j.spec); err != nil || len(j.spec.Masters) == 0 || run.Kind == kindReplace != (j.spec.Replace != nil) {
			return nil, fmt.Errorf("the journal of run %s is damaged; move it out of %s/runs on each master", run.ID, engine.StateDir)
		}
		journals[i] = j
	}
	return journals, nil
}

// standing returns the run that resume and rollback act on, or nil. An undone run leaves the one that it superseded.
func standing(journals []journal) *journal {
	if len(journals) == 0 {
		return nil
	}
	current := &journals[len(journals)-1]
	for i := len(journals) - 2; i >= 0; i-- {
		if current.State == engine.Undone && current.spec.Supersedes == journals[i].ID {
			current = &journals[i]
		}
	}
	return current
}

// turnedBackFrom returns the run that stood when this one began to go back from it, or nil.
// A run that goes back further leaves the earlier one alone, even if that was never finished.
func turnedBackFrom(journals []journal, run *journal) *journal {
	if run.spec.Source.KeptBy != run.spec.Supersedes {
		return nil
	}
	return find(journals, run.spec.Source.KeptBy)
}

// keepsData reports whether the run has set data aside that is still there, as far as the journal can tell.
func (j journal) keepsData() bool {
	hadData := slices.ContainsFunc(j.spec.Masters, func(m masterSpec) bool { return m.HadData })
	return hadData && (j.Began(phaseSwap) || j.Began(phaseSetAside)) && j.State != engine.Undone && !j.Cleaned
}

func find(journals []journal, id string) *journal {
	if i := slices.IndexFunc(journals, func(j journal) bool { return j.ID == id }); i >= 0 {
		return &journals[i]
	}
	return nil
}

func (s spec) master(name string) masterSpec {
	if i := slices.IndexFunc(s.Masters, func(m masterSpec) bool { return m.Name == name }); i >= 0 {
		return s.Masters[i]
	}
	return masterSpec{}
}

func (s spec) members() []snapshot.Member {
	var members []snapshot.Member
	for _, m := range s.Masters {
		members = append(members, m.member())
	}
	return members
}

// founders are the members that the run's data is built for.
func (s spec) founders() []snapshot.Member {
	return slices.DeleteFunc(s.members(), func(m snapshot.Member) bool { return s.master(m.Name).Joins || !s.master(m.Name).hasEtcd() })
}

func newMasterSpec(m *cluster.Master, restartKubelet bool) masterSpec {
	spec := masterSpec{
		Name: m.Name, PeerURLs: m.PeerURLs, DataDir: m.DataDir, WALDir: m.WALDir, HadData: m.Disk.HasData,
		Served: m.Status != nil, Listening: m.Listening, RestartKubelet: restartKubelet && !m.KubeletExpired, Others: map[string][]string{},
	}
	// A kubelet that starts with volumes asks the API about them before it runs any pod, and each attempt can take 10 seconds.
	// On OpenShift the members must start together, which matters more.
	spec.OnlyIfStuck = spec.RestartKubelet && m.HasVolumes && m.OpenShift == nil
	if m.Role == cluster.APIOnly {
		spec.APIURL, spec.Served = m.APIURL, len(m.Listening) > 0
	}
	if m.OpenShift != nil {
		if spec.Archives = m.Disk.Archives; !m.Disk.OwnMount {
			spec.WorkDir = workBeside
		}
	}
	for _, pod := range m.ControlPlane() {
		if pod.Parked {
			spec.Parked = append(spec.Parked, pod.File)
		}
	}
	for _, pod := range m.Others {
		spec.Others[pod.File] = cluster.Running(m.Containers, pod.File)
	}
	return spec
}
