// Package runs reads the journals: what each run set out to do, how far it got, and what resume and rollback do next.
// It does no I/O.
package runs

import (
	"cmp"
	"encoding/json"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/memberdata"
	"github.com/etcd-restore/etcd-restore/internal/readdress"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
	"github.com/etcd-restore/etcd-restore/pkg/staticpods"
)

// Spec is everything that was decided before a run began. It is stored in the journal, so that any
// machine makes the same plan from it. docs/formats.md documents each field.
type Spec struct {
	Source Source `json:"source"`
	// Supersedes is the run that is the current one again if this one is undone.
	Supersedes string   `json:"supersedes,omitempty"`
	Token      string   `json:"token"`
	ClusterID  string   `json:"clusterID"`
	Revision   int64    `json:"revision"`
	Masters    []Master `json:"masters"`
	// Excluded are the members that are left out.
	Excluded []snapshot.Member `json:"excluded,omitempty"`
	// LeftOutAt is the highest revision that their cluster was seen at. It is 0 if no master had that cluster's data.
	LeftOutAt int64 `json:"leftOutAt,omitempty"`
	// OtherEtcd are the types that the run leaves as they are, since the API servers keep them in another etcd.
	OtherEtcd kube.OtherEtcd `json:"otherEtcd,omitempty"`
	Uncordon  []string       `json:"uncordon,omitempty"`
	Cordon    []string       `json:"cordon,omitempty"`
	// LateNodes have joined since the data was saved, and GoneNodes have been deleted since.
	LateNodes []corev1.Node `json:"lateNodes,omitempty"`
	GoneNodes []GoneNode    `json:"goneNodes,omitempty"`
	// FormerAPIServers are the data's keys that would put a machine behind the kubernetes Service which is not among Masters.
	FormerAPIServers []string `json:"formerAPIServers,omitempty"`
	// Webhooks are those in the data that can refuse the run's own writes.
	Webhooks []kube.Webhook `json:"webhooks,omitempty"`
	// Settled lists the nodes of Uncordon and GoneNodes that have been dealt with. It is the one field that changes during a run.
	Settled []string `json:"settled,omitempty"`
	// Choices are a restore's flags that limit what it does, as command-line words, for a hint that starts it again.
	Choices []string `json:"choices,omitempty"`
	// Secrets are read back at the end, as NAMESPACE/NAME.
	Secrets []string `json:"secrets,omitempty"`
	// Platform is the platform's own part. In format 1 only one platform has any, and the key is named after it.
	Platform json.RawMessage `json:"openShift,omitempty"`
	// Undoes is the kind of run that a rollback goes back from, unless that is a restore.
	Undoes  string       `json:"undoes,omitempty"`
	Replace *Replacement `json:"replace,omitempty"`

	// NoKubernetes is true for an etcd that has no API server. EtcdUser is the user that the run must log in as, if a certificate is not enough.
	NoKubernetes bool   `json:"noKubernetes,omitempty"`
	EtcdUser     string `json:"etcdUser,omitempty"`

	Setup *Setup `json:"setup,omitempty"`
	// APIMove is set if the data has another address for the API than the masters.
	APIMove *APIMove `json:"apiMove,omitempty"`
}

// APIMove is a change of the API's shared address, as HOST:PORT.
type APIMove struct {
	readdress.Move
	// Workers still have the old address.
	Workers []string `json:"workers,omitempty"`
}

// format is the oldest one whose readers would carry out all of the spec.
func (s Spec) format() int {
	if s.EtcdUser != "" || slices.ContainsFunc(s.Masters, func(m Master) bool { return len(m.Units) > 0 }) {
		return 3
	}
	putsBack := slices.ContainsFunc(s.Masters, func(m Master) bool { return len(m.Manifests) > 0 })
	if s.Setup != nil || s.APIMove != nil || putsBack || s.Source.Survivor != nil && s.Source.Survivor.Damage != "" {
		return 2
	}
	return 1
}

// GoneNode is a Node in a run's data that had been deleted from the live cluster.
type GoneNode struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	// Superseded is true if a late Node has its name or its pod network, so that the two cannot both exist.
	Superseded bool `json:"superseded,omitempty"`
	// Schedulable is true if the run cordons it only until its kubelet reports.
	Schedulable bool `json:"schedulable,omitempty"`
}

// Source is where a run's data comes from: a backup, what an earlier run kept on a master, or a surviving member.
type Source struct {
	Backup   string `json:"backup,omitempty"`
	KeptBy   string `json:"keptBy,omitempty"`
	Master   string `json:"master,omitempty"`
	SHA256   string `json:"sha256"`
	Revision int64  `json:"revision"`
	Size     int64  `json:"size"`

	// Signers are the fingerprints of the CAs that signed the backup and any change log, if all of that was signed.
	Signers []string `json:"signers,omitempty"`
	// ByRunID is true of a rollback that named the run to go back to, and of the runs that reverse such a rollback.
	ByRunID bool `json:"byRunID,omitempty"`
	// Replayed is set if the store's change log was replayed onto the backup.
	Replayed *changelog.Replayed `json:"replayed,omitempty"`
	Survivor *Survivor           `json:"survivor,omitempty"`
}

// Is reports whether a snapshot is this source. Two replays to one point are the same, although their files differ.
func (s Source) Is(info snapshot.Info, replayed *changelog.Replayed) bool {
	if s.SHA256 == info.SHA256 {
		return true
	}
	return s.Replayed != nil && replayed != nil && s.Revision == replayed.Revision && s.Replayed.Mark == replayed.Mark
}

// Survivor is where the WAL of the member that a recovery starts from ended.
type Survivor struct {
	ClusterID string `json:"clusterID"`
	Term      uint64 `json:"term"`
	Index     uint64 `json:"index"`
	// Uncommitted counts its entries that were not known to be committed. They are applied like the rest.
	Uncommitted uint64 `json:"uncommitted"`
	// Compared names the masters whose WALs were read, its own first.
	Compared []string `json:"compared"`
	// Damage says what is wrong with its WAL, if only a part of that could be applied.
	Damage string `json:"damage,omitempty"`
}

// Position is the end of the survivor's WAL.
func (s Survivor) Position() memberdata.Position {
	return memberdata.Position{ClusterID: s.ClusterID, Term: s.Term, Index: s.Index}
}

// Replacement is what replace-member does.
type Replacement struct {
	// Name is the master's, or with RemoveOnly the member's.
	Name       string `json:"name"`
	RemoveOnly bool   `json:"removeOnly"`
	// Remove is empty if the master is not a member. It has two members if one was added by hand beside the old one.
	Remove []snapshot.Member `json:"remove"`
	// Through names the masters that keep the quorum.
	Through []string        `json:"through"`
	Move    *readdress.Move `json:"move,omitempty"`
}

// Moved returns the texts with the master's new address, if it gets one.
func (r Replacement) Moved(texts ...string) []string {
	texts = slices.Clone(texts)
	if r.Move != nil {
		for i := range texts {
			texts[i] = r.Move.In(texts[i])
		}
	}
	return texts
}

// Master is one machine of a run, as it was when the run was planned.
type Master struct {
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
	// Units names the unit of each component that systemd runs.
	Units map[staticpods.Component]string `json:"units,omitempty"`
	// Parked lists the manifests and units that were parked already, and Stopped the units that did not run. An undo leaves them so.
	Parked         []string `json:"parked,omitempty"`
	Stopped        []string `json:"stopped,omitempty"`
	RestartKubelet bool     `json:"restartKubelet"`
	// OnlyIfStuck delays the restart until a pod fails to come back.
	OnlyIfStuck bool `json:"onlyIfStuck,omitempty"`
	// Refuses is the API's shared address, if the master's connections to it are to fail at once while the API is down.
	Refuses string `json:"refuses,omitempty"`
	// Others has the running containers of the other static pods, by manifest.
	Others map[string][]string `json:"others,omitempty"`

	// WorkDir holds the runs' folders, if those are not in the data directory.
	WorkDir string `json:"workDir,omitempty"`
	// Joins is true of a master that is emptied, and that the platform adds afterwards.
	Joins bool `json:"joins,omitempty"`
	// PutBack lists the platform's folders or manifests that the pods start from in place of the master's own.
	PutBack []string `json:"putBack,omitempty"`
	// Manifests has the text of such manifests, and ReplacedManifests that of those which a rollback goes back to.
	Manifests         map[staticpods.Component]string `json:"manifests,omitempty"`
	ReplacedManifests map[staticpods.Component]string `json:"replacedManifests,omitempty"`
	// Archives are the copies of member/ that were in the data directory before the run.
	Archives []string `json:"archives,omitempty"`
}

// NewMaster records a master as the survey found it.
func NewMaster(m *cluster.Master, restartKubelet bool) Master {
	planned := Master{
		Name: m.Name, PeerURLs: m.PeerURLs, DataDir: m.DataDir, WALDir: m.WALDir, HadData: m.Disk.HasData,
		Served: m.Status != nil, Listening: m.Listening, Units: UnitsOf(m), RestartKubelet: restartKubelet && m.UsesKubelet() && !m.KubeletExpired && m.RestartRisk == "",
		Others: map[string][]string{}, Archives: m.Disk.Archives, WorkDir: m.Disk.WorkDir,
	}
	// A restart marks the kubelet's ordinary pods as not ready for some seconds, which can take DNS away, and those pods all have volumes.
	// So restart such a kubelet only if needed, unless the members must start together.
	planned.OnlyIfStuck = planned.RestartKubelet && m.HasVolumes && !m.StartTogether
	if m.Role == cluster.APIOnly {
		planned.APIURL = m.APIURL
		planned.Served = len(m.Listening) > 0
	}
	for _, pod := range m.ControlPlane() {
		if pod.Parked {
			planned.Parked = append(planned.Parked, pod.File)
		}
	}
	for _, unit := range m.ControlPlaneUnits() {
		if unit.Parked {
			planned.Parked = append(planned.Parked, unit.Name)
		} else if unit.State.IsStopped() {
			planned.Stopped = append(planned.Stopped, unit.Name)
		}
	}
	for _, pod := range m.Others {
		if m.Planned == nil || !slices.Contains(m.Planned.RestartPods, pod.Name) {
			planned.Others[pod.File] = cluster.Running(m.Containers, pod.File)
		}
	}
	return planned
}

// UnitsOf returns a master's Units. It is nil if there are none.
func UnitsOf(m *cluster.Master) (names map[staticpods.Component]string) {
	for component, unit := range m.Units {
		if names == nil {
			names = map[staticpods.Component]string{}
		}
		names[component] = unit.Name
	}
	return names
}

// WorkFolder holds the runs' folders inside a WAL directory, and inside the data directory of a master with no WorkDir.
const WorkFolder = "etcd-restore"

// HasEtcd is false for a host that runs only the API.
func (m Master) HasEtcd() bool { return m.APIURL == "" }

// Member is the master as a member list has it. One without etcd is known by its API's URL.
func (m Master) Member() snapshot.Member {
	if !m.HasEtcd() {
		return snapshot.Member{Name: m.Name, PeerURLs: []string{m.APIURL}}
	}
	return snapshot.Member{ID: m.ID, Name: m.Name, PeerURLs: m.PeerURLs}
}

// WorkIn is a run's own folder on the master.
func (m Master) WorkIn(run string) string {
	return path.Join(cmp.Or(m.WorkDir, path.Join(m.DataDir, WorkFolder)), run)
}

// KeptIn is where a run keeps the data that it replaced.
func (m Master) KeptIn(run string) string { return path.Join(m.WorkIn(run), "old") }

// Master finds one of the run's masters. It returns an empty one if the run has none of that name.
func (s Spec) Master(name string) Master {
	if i := slices.IndexFunc(s.Masters, func(m Master) bool { return m.Name == name }); i >= 0 {
		return s.Masters[i]
	}
	return Master{}
}

// Members lists all of the run's masters.
func (s Spec) Members() []snapshot.Member {
	var members []snapshot.Member
	for _, m := range s.Masters {
		members = append(members, m.Member())
	}
	return members
}

// InitialMembers are the members that the run's data is built for.
func (s Spec) InitialMembers() []snapshot.Member {
	return slices.DeleteFunc(s.Members(), func(m snapshot.Member) bool { return s.Master(m.Name).Joins || !s.Master(m.Name).HasEtcd() })
}

// Host is one machine of a run: as the journal has it, and as it is now.
type Host struct {
	Spec Master
	*cluster.Master
}

// MayRestartKubelet also heeds what has changed on the master since the run was planned.
func (h Host) MayRestartKubelet() bool { return h.Spec.RestartKubelet && h.RestartRisk == "" }

// Hosts leaves out the run's masters that the operator has given up.
func (s Spec) Hosts(facts *cluster.Facts) []Host {
	var hosts []Host
	for _, planned := range s.Masters {
		if m := facts.Master(planned.Name); m != nil {
			hosts = append(hosts, Host{planned, m})
		}
	}
	return hosts
}

// WithEtcd leaves out the hosts that run only the API.
func WithEtcd(hosts []Host) []Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool { return !h.Spec.HasEtcd() })
}

// WithData leaves out the hosts that get none of the run's data, since the platform adds them afterwards.
func WithData(hosts []Host) []Host {
	return slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool { return h.Spec.Joins })
}
