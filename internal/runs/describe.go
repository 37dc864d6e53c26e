package runs

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/cluster"
	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// Goal names the data that the cluster will have after resume.
func (j *Journal) Goal() string {
	switch byRunID := j.Spec.Source.ByRunID; {
	case byRunID && j.Kind == KindRollback:
		return "the data from before this rollback"
	case byRunID:
		return "the data from before run " + j.Spec.Source.KeptBy
	case j.Origin() == KindRecover:
		return "the surviving member's data"
	}
	return "the backup's data"
}

// Noun is what a run is called in a sentence.
func Noun(kind string) string {
	switch kind {
	case KindRecover:
		return "recovery"
	case KindReplace:
		return "replacement"
	}
	return kind
}

// Describe says, going by the journal, what state the cluster is in and where the data from before the run is.
func (j *Journal) Describe() []string {
	if j.Kind == KindReplace {
		return j.describeReplacement()
	}
	data := j.Goal()
	if j.Kind == KindRollback && j.Spec.Source.ByRunID {
		data = "the data from before run " + j.Spec.Source.KeptBy
	} else if j.Kind == KindRollback {
		data = "the data from before the " + Noun(j.Origin()) + " " + j.Spec.Source.KeptBy
	}
	inPlace, kept := j.where(func(m Master) string { return path.Join(m.DataDir, "member") }), j.where(func(m Master) string { return m.KeptIn(j.ID) })
	cluster, old := "", "is kept in "+kept
	switch {
	case j.State == engine.Finished:
		cluster = "the cluster runs on " + data
		if len(j.Spec.OtherEtcd) > 0 {
			cluster += ", except for " + j.Spec.OtherEtcd.String() + ", which are in another etcd and were left as they are"
		}
	case j.State == engine.Undone:
		cluster, old = fmt.Sprintf("the %s %s is undone", Noun(j.Kind), j.ID), "is in place, in "+inPlace
	case !j.Began(Stop):
		cluster, old = fmt.Sprintf("the %s has stopped nothing so far", Noun(j.Kind)), "is in place, in "+inPlace
	case j.State == engine.Undoing:
		cluster, old = fmt.Sprintf("the %s is partly undone, and the control plane may be down", Noun(j.Kind)), "is in "+inPlace+", or else in "+kept
	case !j.Began(Swap) && !slices.ContainsFunc(j.Spec.Masters, func(m Master) bool { return j.Done(Stop + "/" + m.Name) }):
		cluster, old = "the control plane may be stopped on some or all masters", "is in place, in "+inPlace
	case !j.Began(Swap):
		cluster, old = "the control plane is stopped on "+j.count(Stop)+", and may be on the rest", "is in place, in "+inPlace
	case !j.Began(StartEtcd):
		cluster, old = "the control plane is stopped on every master", "is in "+inPlace+", or, on masters that were swapped already, in "+kept
	case j.Spec.NoKubernetes:
		cluster = "etcd may have started on " + data + "; the finishing steps are not done"
	case !j.Began(StartAPI):
		cluster = "the API is down, and etcd may have started on " + data
	case !j.Began(StartControllers):
		cluster = "etcd runs on " + data + ", and the API has started on " + j.count(StartAPI) + "; the controller managers and schedulers are stopped"
	case j.Began(GuardOff) && !j.Done(GuardBack):
		cluster = "etcd and the API run on " + data + "; the finishing steps are not done, and the quorum guard is off until etcd is redeployed"
	default:
		cluster = "etcd and the API run on " + data + "; the finishing steps are not done"
	}
	if j.State == engine.Unfinished && j.Began(PrepareHosts) && !j.Began(Stage) {
		cluster = fmt.Sprintf("the %s has written some of the masters' files, and has changed no data", Noun(j.Kind))
	}
	cluster = strings.Replace(cluster, fmt.Sprintf("%d of %[1]d masters, and may be on the rest", len(j.Spec.Masters)), "every master", 1)
	if j.Spec.NoKubernetes {
		cluster = strings.Replace(cluster, "the control plane", "etcd", 1)
	}
	which := "the old data "
	if j.Kind == KindRollback {
		which = "the data that the rollback replaced "
	}
	switch {
	case j.Spec.Setup.IsCopy() && j.Began(StartAPI):
		return j.describeCopy(cluster)
	case kept == "":
		return []string{cluster, "the masters had no data before the run"}
	case j.Cleaned && j.State == engine.Finished:
		return []string{cluster, which + "was deleted by cleanup"}
	}
	return []string{cluster, which + old}
}

// CopyWarning is what the operator must know before a copy's controllers start.
const CopyWarning = "With its controllers started, the copy runs the backup's workloads and operators, with the original's Secrets. " +
	"Scale down whatever acts outside the cluster, such as on a cloud account, DNS or storage, or cut the copy off from those."

func (j *Journal) describeCopy(cluster string) []string {
	i := max(slices.IndexFunc(j.Spec.Setup.Places, func(p Place) bool { return p.New.Node != "" }), 0)
	return []string{cluster, fmt.Sprintf("this is a copy with its own CAs, so the original's kubeconfigs do not work on it; use /etc/kubernetes/admin.conf on %s", j.Spec.Setup.Places[i].New.Name)}
}

func (j *Journal) describeReplacement() []string {
	plan := j.Spec.Replace
	m := j.Spec.Master(plan.Name)
	var member string
	switch {
	case j.State == engine.Finished && plan.RemoveOnly:
		member = "%s is no longer a member"
	case j.State == engine.Finished:
		member = "%s is a voting member again, with the cluster's data"
	case j.State == engine.Undone:
		member = "the replacement of %s is undone"
	case j.Began(Agree):
		member = "%s is a voting member again; the finishing steps are not done"
	case j.Began(AddLearner):
		member = "the other members keep the cluster running; %s is being added, and may have no vote yet"
	case j.Began(Remove) || j.Began(SetAside):
		member = "the other members keep the cluster running; %s may have been removed from the member list"
	case j.Began(Stop):
		member = "the other members keep the cluster running; %s may be stopped, and the member list is unchanged"
	case j.Began(PrepareHosts):
		member = "the other members keep the cluster running; %s has some of its files, and the member list is unchanged"
	default:
		member = "the replacement of %s has changed nothing so far"
	}
	state := []string{fmt.Sprintf(member, plan.Name)}
	switch {
	case !m.HadData:
	case j.Cleaned && j.State == engine.Finished:
		state = append(state, "the member's old data was deleted by cleanup")
	case j.Done(SetAside + "/" + m.Name):
		state = append(state, "the member's old data is kept in "+m.KeptIn(j.ID))
	case j.Began(SetAside):
		state = append(state, "the member's old data is in "+path.Join(m.DataDir, "member")+", or else in "+m.KeptIn(j.ID))
	default:
		state = append(state, "the member's old data is in place, in "+path.Join(m.DataDir, "member"))
	}
	return state
}

func (j *Journal) count(phase string) string {
	done := 0
	for _, m := range j.Spec.Masters {
		if j.Done(phase + "/" + m.Name) {
			done++
		}
	}
	return fmt.Sprintf("%d of %d masters", done, len(j.Spec.Masters))
}

// where names a folder on the masters that had data, once for all that share it.
func (j *Journal) where(folder func(Master) string) string {
	var places []string
	on := map[string][]string{}
	for _, m := range j.Spec.Masters {
		if m.HadData {
			if on[folder(m)] == nil {
				places = append(places, folder(m))
			}
			on[folder(m)] = append(on[folder(m)], m.Name)
		}
	}
	for i, place := range places {
		if len(on[place]) == len(j.Spec.Masters)+len(j.Spec.Excluded) {
			return place + " on each master"
		}
		places[i] += " on " + strings.Join(on[place], ", ")
	}
	return strings.Join(places, " and ")
}

// IsOutdated is true of a finished run whose cluster is no longer running.
func (j *Journal) IsOutdated(facts *cluster.Facts) bool {
	return j.State == engine.Finished && !slices.ContainsFunc(facts.Masters, func(m *cluster.Master) bool {
		return m.HasQuorum() && m.Status.ClusterID == j.Spec.ClusterID && !m.Emptied
	})
}

// Observed is like Describe, but corrects the text if the masters' state contradicts the journal.
func (j *Journal) Observed(facts *cluster.Facts) []string {
	state := j.Describe()
	if j.IsOutdated(facts) {
		state[0] = fmt.Sprintf("the %s finished, but no master serves its data with a quorum now", Noun(j.Kind))
	}
	return state
}
