package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/etcd-restore/etcd-restore/internal/backup"
	"github.com/etcd-restore/etcd-restore/internal/changelog"
	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/kube"
	"github.com/etcd-restore/etcd-restore/internal/signature"
	"github.com/etcd-restore/etcd-restore/internal/store"
)

func (p *Text) replayedTo(r changelog.Replayed) {
	p.field("Replayed to", fmt.Sprintf("revision %d, from %s", r.Revision, moment(r.Time)))
}

func taken(b backup.Brief, now time.Time) string {
	if b.Time.IsZero() {
		return "at an unknown time"
	}
	if r := b.Replayed; r != nil {
		return fmt.Sprintf("replayed to revision %d, from %s (%s)", r.Revision, moment(r.Time), age(r.Time, now))
	}
	source := map[string]string{"leases": ", estimated from its leases", "file": ", estimated from the file's date"}[b.TimeFrom]
	return fmt.Sprintf("%s (%s)%s", moment(b.Time), age(b.Time, now), source)
}

// origin is the lines of a plan that say which data it uses.
func (p *Text) origin(b backup.Brief, now time.Time) {
	p.exactField("Backup", b.Location)
	p.field("Cluster", b.ClusterName)
	p.field("Label", b.Label)
	// A plan must fit one screen, so only a signature that needs a thought gets a line.
	if b.Signature.State == signature.Trusted {
		p.field("Taken", taken(b, now)+", signature trusted")
		return
	}
	p.field("Taken", taken(b, now))
	p.signature(b.Signature)
}

func holds(b backup.Brief) string {
	parts := []string{count(b.Keys, "key"), size(b.Size), fmt.Sprint("revision ", b.Revision)}
	if b.EtcdVersion != "" {
		parts = append(parts, "etcd "+b.EtcdVersion)
	}
	if b.OpenShiftVersion != "" {
		parts = append(parts, "OpenShift "+b.OpenShiftVersion)
	} else if b.KubernetesVersion != "" {
		parts = append(parts, "Kubernetes "+b.KubernetesVersion)
	}
	return strings.Join(parts, ", ")
}

// Backups is a table of a store's backups.
func Backups(entries []backup.Entry, now time.Time) Text {
	var p Text
	rows := [][]string{{"BACKUP", "TAKEN", "AGE", "REVISION", "KEYS", "SIZE", "CLUSTER", "FILES OF", "NOTE"}}
	for _, e := range entries {
		rows = append(rows, []string{
			e.Location, moment(e.Created), strings.TrimSuffix(age(e.Created, now), " ago"), fmt.Sprint(e.Etcd.Revision), fmt.Sprint(e.Etcd.Keys),
			size(e.Snapshot.Stored.Size), e.ClusterLabel(), count(int64(len(e.Masters)), "master"), strings.Join(notesOn(e), "; "),
		})
	}
	spare := []string{"FILES OF", "REVISION", "AGE"}
	if !slices.ContainsFunc(entries, func(e backup.Entry) bool { return e.ClusterID() != entries[0].ClusterID() }) {
		spare = slices.Insert(spare, 1, "CLUSTER")
	}
	p.table(table{rows: rows, spare: spare, remarks: true, narrow: backupsByName(rows, spare)})
	return p
}

// backupsByName is the same table with each backup's name in place of its whole location.
func backupsByName(rows [][]string, spare []string) Text {
	short := [][]string{rows[0]}
	for _, row := range rows[1:] {
		short = append(short, append([]string{store.Base(row[0])}, row[1:]...))
	}
	var p Text
	p.table(table{rows: short, spare: slices.Concat(spare, []string{"SIZE", "KEYS"}), remarks: true})
	p.line("To name one backup, write STORE/BACKUP. If the store is a URL with ?parameters, BACKUP goes before them.")
	return p
}

func notesOn(e backup.Entry) (notes []string) {
	if e.Label != "" {
		notes = append(notes, "label: "+e.Label)
	}
	if e.Pinned {
		notes = append(notes, "pinned")
	}
	if state := e.Signature.State; state == signature.Unsigned || state == signature.Untrusted {
		notes = append(notes, string(state))
	}
	if len(e.Ignored) > 0 {
		notes = append(notes, "ignoring "+strings.Join(e.Ignored, " and ")+", which the backup's CA has not signed")
	}
	switch {
	case e.Damage != "":
		notes = append(notes, "damaged: "+e.Damage)
	case len(e.Suspect) > 0:
		notes = append(notes, "suspect: "+e.Suspect[0])
	case len(e.Accepted) > 0:
		notes = append(notes, "accepted; was suspect because "+e.Accepted[0])
	case len(e.Recipients) > 0:
		notes = append(notes, "encrypted")
	}
	if types := e.OtherEtcd.Lasting(); len(types) > 0 {
		notes = append(notes, "incomplete: lacks "+types.String())
	}
	if e.Rebuild != nil && len(e.Rebuild.Gaps) > 0 {
		notes = append(notes, "cannot rebuild a master: "+e.Rebuild.Gaps[0])
	}
	if e.Archived != "" {
		notes = append(notes, "archived: in the tier "+e.Archived)
	}
	if e.Future {
		notes = append(notes, "dated in the future")
	}
	if e.Kept != nil {
		notes = append(notes, e.Kept.String())
	}
	if e.IsCopy() {
		notes = append(notes, fmt.Sprintf("from a copy of the cluster %.8s", e.Cluster.UID))
	}
	return notes
}

// Verified says that a backup is valid.
func Verified(b backup.Brief, now time.Time) Text {
	var p Text
	if b.DigestsOnly {
		p.line("%s is unchanged since it was stored: its files have the digests in its manifest.", b.Location)
		p.line("The backup is encrypted, so its content was not read. Add --identity to check the content too.")
	} else if b.HasChecksum {
		p.toned(good, "%s is valid: its checksums and its database's structure are correct.", b.Location)
	} else {
		p.line("%s has no checksum; its database's structure is correct.", b.Location)
	}
	p.brief(b, now)
	return p
}

func (p *Text) brief(b backup.Brief, now time.Time) {
	p.field("Taken", taken(b, now))
	p.field("Holds", holds(b))
	p.lacks(b.OtherEtcd)
	identity := b.Cluster.String()
	if b.Prefixes != nil && len(b.Prefixes) == 0 {
		identity = "etcd with no Kubernetes"
	}
	if b.ClusterName != "" {
		identity = fmt.Sprintf("%s (%s)", b.ClusterName, identity)
	}
	p.field("Cluster", identity)
	p.field("Label", b.Label)
	p.signature(b.Signature)
	if len(b.Prefixes) > 0 && !slices.Contains(kube.UsualPrefixes(), b.Prefixes[0]) || len(b.Prefixes) > 1 {
		p.exactField("etcd prefix", string(b.Prefixes[0]))
		p.alert("Also holds", kube.JoinPrefixes(b.Prefixes[1:]))
	}
	p.exactField("SHA-256", b.SHA256)
	for _, recipient := range b.Recipients {
		p.exactField("Recipient", recipient)
	}
	p.suspect(b.Suspect)
}

func (p *Text) suspect(reasons []string) {
	for _, reason := range reasons {
		p.alert("Suspect", reason)
	}
	if len(reasons) > 0 {
		p.field("", "(a suspect backup may lack data, and is never chosen automatically)")
	}
}

func (p *Text) lacks(types kube.OtherEtcd) {
	if len(types) > 0 {
		p.alert("Lacks", types.String()+", which are in another etcd")
	}
}

// Description is all that a backup holds.
func Description(d backup.Description, now time.Time) Text {
	var p Text
	p.add(paragraph{text: d.Location, tone: strong, exact: true})
	p.brief(d.Brief, now)
	p.alert("Alarms", strings.Join(d.Alarms, ", "))
	p.field("Encrypted by", strings.Join(d.EncryptionKeys, ", "))
	if len(d.Masters)+len(d.Uncovered) > 0 || len(d.Resources) == 0 {
		p.coverage(d.Masters, d.Uncovered)
	}
	p.rebuild(d.Rebuild)
	p.field("Static pods", strings.Join(d.Resources, ", "))
	for _, member := range d.Members {
		text := cluster.Label(member) + " " + strings.Join(member.PeerURLs, " ")
		if member.Learner {
			text += " (learner)"
		}
		p.field("Member", text)
	}
	var all, cordoned []string
	for _, node := range d.Nodes {
		if all = append(all, node.Name); node.Cordoned {
			cordoned = append(cordoned, node.Name)
		}
	}
	p.field("Nodes", some(all))
	p.field("Cordoned", some(cordoned))
	if len(d.Objects) > 0 {
		rows := [][]string{{"OBJECTS", "TYPE"}}
		for _, kind := range slices.Sorted(maps.Keys(d.Objects)) {
			rows = append(rows, []string{fmt.Sprint(d.Objects[kind]), kind})
		}
		p.line("")
		p.table(table{rows: rows})
	}
	p.census(d.PlainKeys)
	return p
}

func (p *Text) coverage(covered []backup.Covered, uncovered []backup.Uncovered) {
	var names []string
	for _, m := range covered {
		names = append(names, fmt.Sprintf("%s (%s)", m.Name, count(int64(m.Files), "file")))
	}
	p.field("Files of", cmp.Or(strings.Join(names, ", "), "no master"))
	for _, m := range uncovered {
		p.alert("No files of", m.Name+": "+m.Reason)
	}
}

// BackupPlan is what a backup would do.
func BackupPlan(b *backup.Prepared) Text {
	var p Text
	p.toned(strong, "Plan: back up to %s", strings.Join(b.Stores, " and "))
	p.field("Encrypt to", strings.Join(b.Recipients, ", "))
	p.field("Sign as", cmp.Or(b.Signature.Signer, "nobody: there is no client certificate and no --sign-key"))
	p.field("Snapshot", fmt.Sprintf("from %s, %s at revision %d", b.Member, size(b.Size), b.Revision))
	p.lacks(b.OtherEtcd)
	p.coverage(b.Masters, b.Uncovered)
	p.suspect(b.Suspect)
	return p
}

// Extraction lists what extract wrote, or would write.
func Extraction(e backup.Extraction) Text {
	var p Text
	title := "Extracted"
	if e.DryRun {
		title = "Plan: extract"
	}
	p.toned(strong, "%s from %s:", title, e.Backup)
	if e.Replayed != nil {
		p.replayedTo(*e.Replayed)
	}
	p.exactField("Snapshot", e.Snapshot)
	if e.Revision != 0 {
		p.field("New revision", fmt.Sprintf("%d (all earlier revisions are marked as compacted)", e.Revision))
		p.alert("Warning", "use this snapshot for one restore only, and extract again for the next: a second restore from it would take the revision back")
	}
	if e.Resources != "" {
		p.field("Resources", e.Resources+" (including private keys)")
	}
	if e.Master != "" {
		p.field("For", e.Master+": on any other master, OpenShift's restore script would overwrite that master's own etcd revision; choose the master with --master")
	}
	if e.Files > 0 {
		p.field("Files", fmt.Sprintf("%s (%s, including private keys)", e.FilesDir, count(int64(e.Files), "file")))
	}
	return p
}
