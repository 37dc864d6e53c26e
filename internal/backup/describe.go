package backup

import (
	"cmp"
	"slices"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/plainkeys"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/pkg/snapshot"
)

// Brief is a backup in a few lines.
type Brief struct {
	Location string `json:"location"`
	// Store is set if the backup was chosen as a store's newest.
	Store             string            `json:"store,omitempty"`
	Time              time.Time         `json:"time,omitzero"`
	TimeFrom          string            `json:"timeFrom,omitempty"`
	Revision          int64             `json:"revision"`
	Keys              int64             `json:"keys"`
	Size              int64             `json:"size"`
	SHA256            string            `json:"sha256"`
	HasChecksum       bool              `json:"hasChecksum"`
	EtcdVersion       string            `json:"etcdVersion,omitempty"`
	KubernetesVersion string            `json:"kubernetesVersion,omitempty"`
	OpenShiftVersion  string            `json:"openShiftVersion,omitempty"`
	Cluster           kube.Identity     `json:"cluster"`
	ClusterName       string            `json:"clusterName,omitempty"`
	Label             string            `json:"label,omitempty"`
	Signature         signature.Verdict `json:"signature,omitzero"`
	// Prefixes are those that hold Kubernetes data. Cluster describes the first.
	Prefixes   []kube.Prefix `json:"kubernetesPrefixes,omitempty"`
	Suspect    []string      `json:"suspect"`
	Recipients []string      `json:"recipients,omitempty"`
	// OtherEtcd are the types that the backup lacks, since the API servers kept them in another etcd.
	OtherEtcd kube.OtherEtcd `json:"otherEtcd,omitempty"`
	// Replayed is set for a point in the change log. Location is then the backup that it was replayed onto.
	Replayed *changelog.Replayed `json:"replayed,omitempty"`
	// DigestsOnly is true of an encrypted backup that was checked without its key. The other fields then come from the manifest.
	DigestsOnly bool `json:"digestsOnly,omitempty"`
}

// Description is all that inspect shows.
type Description struct {
	Brief
	Members        []snapshot.Member `json:"members"`
	Alarms         []string          `json:"alarms"`
	EncryptionKeys []string          `json:"encryptionKeys"`
	Masters        []Covered         `json:"masters"`
	Uncovered      []Uncovered       `json:"uncovered"`
	Rebuild        *Rebuild          `json:"rebuild,omitempty"`
	// Resources lists OpenShift's revision folders, each once.
	Resources []string       `json:"staticPodResources,omitempty"`
	Nodes     []objects.Node `json:"nodes"`
	Objects   map[string]int `json:"objects"`
	// PlainKeys has the prefixes with the most keys that are not Kubernetes' own.
	PlainKeys []plainkeys.Count `json:"plainKeys,omitempty"`
}

func (b *Backup) manifestOrEmpty() *Manifest { return cmp.Or(b.Manifest, &Manifest{}) }

// Brief returns a summary of the backup.
func (b *Backup) Brief() Brief {
	manifest := b.manifestOrEmpty()
	if b.File == nil {
		return Brief{
			Location: b.Location, Store: b.Store, Time: b.Time, TimeFrom: b.TimeFrom, Revision: manifest.Etcd.Revision, Keys: manifest.Etcd.Keys,
			Size: manifest.Snapshot.Plain.Size, SHA256: manifest.Snapshot.Plain.SHA256, HasChecksum: true, EtcdVersion: manifest.Etcd.Version,
			KubernetesVersion: manifest.KubernetesVersion, OpenShiftVersion: manifest.OpenShiftVersion, Cluster: manifest.Cluster,
			Suspect: list(b.suspect), Recipients: manifest.Recipients, OtherEtcd: b.otherEtcd(), Prefixes: manifest.Prefixes, DigestsOnly: true,
			ClusterName: b.clusterName, Label: manifest.Label, Signature: b.Signature,
		}
	}
	info := b.File.Info()
	return Brief{
		Location: b.Location, Store: b.Store, Time: b.Time, TimeFrom: b.TimeFrom, Replayed: b.Replayed,
		Revision: info.Revision, Keys: info.Keys, Size: info.Size, SHA256: info.SHA256, HasChecksum: info.HasChecksum,
		EtcdVersion: cmp.Or(manifest.Etcd.Version, info.EtcdVersion), KubernetesVersion: b.Summary.KubernetesVersion,
		OpenShiftVersion: b.Summary.OpenShift.Version, Cluster: b.Summary.Identity, Suspect: list(b.suspect), Recipients: manifest.Recipients,
		OtherEtcd: b.otherEtcd(), Prefixes: b.Summary.Keyspace.All(),
		ClusterName: b.clusterName, Label: manifest.Label, Signature: b.Signature,
	}
}

// Describe says what the backup holds.
func (b *Backup) Describe() Description {
	info, manifest := b.File.Info(), b.manifestOrEmpty()
	d := Description{
		Brief: b.Brief(), Members: list(info.Members), Alarms: list(info.Alarms), EncryptionKeys: list(kube.KeyNames(b.Summary.Samples)),
		Masters: list(manifest.Masters), Uncovered: list(manifest.Uncovered), Nodes: list(b.Summary.Nodes), Objects: b.Summary.Counts,
		Rebuild: b.Rebuild(), PlainKeys: b.Summary.PlainKeys.Top(20),
	}
	for _, resources := range b.Resources {
		d.Resources = append(d.Resources, resources.Folders()...)
	}
	slices.Sort(d.Resources)
	d.Resources = slices.Compact(d.Resources)
	return d
}

// list keeps an empty list from becoming null in JSON.
func list[T any](items []T) []T { return append([]T{}, items...) }
