package restore

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/etcd-restore/etcd-restore/internal/engine"
)

// goal names the data that resume heads for.
func (j journal) goal() string {
	switch byRunID := j.spec.Source.ByRunID; {
	case byRunID && j.Kind == kindRollback:
		return "the data from before this rollback"
	case byRunID:
		return "the data from before run " + j.spec.Source.KeptBy
	case j.origin() == kindRecover:
		return "the surviving member's data"
	}
	return "the backup's data"
}

// noun is what a run is called in a sentence.
func noun(kind string) string {
	return cmp.Or(map[string]string{kindRecover: "recovery", kindReplace: "replacement"}[kind], kind)
}

// describe says, going by the journal, what state the cluster is in and where the data from before the run is.
func (j journal) describe() []string {
	if j.Kind == kindReplace {
		return j.describeReplacement()
	}
	data := j.goal()
	if j.Kind == kindRollback && j.spec.Source.ByRunID {
		data = "the data from before run " + j.spec.Source.KeptBy
	} else if j.Kind == kindRollback {
		data = "the data from before the " + noun(j.origin()) + " " + j.spec.Source.KeptBy
	}
	inPlace, kept := j.where(func(m masterSpec) string { return path.Join(m.DataDir, "member") }), j.where(func(m masterSpec) string { return m.keptIn(j.ID) })
	cluster, old := "", "is kept in "+kept
	switch {
	case j.State == engine.Finished:
		cluster = "the cluster runs on " + data
		if len(j.spec.OtherEtcd) > 0 {
			cluster += ", except for " + j.spec.OtherEtcd.String() + ", which are in another etcd and were left as they are"
		}
	case j.State == engine.Undone:
		cluster, old = fmt.Sprintf("the %s %s is undone", noun(j.Kind), j.ID), "is in place, in "+inPlace
	case !j.Began(phaseStop):
		cluster, old = fmt.Sprintf("the %s has stopped nothing so far", noun(j.Kind)), "is in place, in "+inPlace
	case j.State == engine.Undoing:
		cluster, old = fmt.Sprintf("the %s is partly undone, and the control plane may be down", noun(j.Kind)), "is in "+inPlace+", or else in "+kept
	case !j.Began(phaseSwap):
		cluster, old = "the control plane is stopped on "+j.count(phaseStop)+", and may be on the rest", "is in place, in "+inPlace
	case !j.Began(phaseEtcd):
		cluster, old = "the control plane is stopped on every master", "is in "+inPlace+", or once swapped in "+kept
	case !j.Began(phaseAPI):
		cluster = "the API is down, and etcd may have started on " + data
	case !j.Began(phaseControllers):
		cluster = "etcd runs on " + data + ", and the API has started on " + j.count(phaseAPI) + "; the controller managers and schedulers are stopped"
	case j.Began(phaseGuardOff) && !j.Done(phaseGuardBack):
		cluster = "etcd and the API run on " + data + "; the finishing steps are not done, and the quorum guard is off until etcd is redeployed"
	default:
		cluster = "etcd and the API run on " + data + "; the finishing steps are not done"
	}
	cluster = strings.Replace(cluster, fmt.Sprintf("%d of %[1]d masters, and may be on the rest", len(j.spec.Masters)), "every master", 1)
	which := "the old data "
	if j.Kind == kindRollback {
		which = "the data that the rollback replaced "
	}
	switch {
	case kept == "":
		return []string{cluster, "the masters had no data before the run"}
	case j.Cleaned && j.State == engine.Finished:
		return []string{cluster, which + "was deleted by cleanup"}
	}
	return []string{cluster, which + old}
}

func (j journal) describeReplacement() []string {
	plan := j.spec.Replace
	m := j.spec.master(plan.Name)
	var member string
	switch {
	case j.State == engine.Finished && plan.RemoveOnly:
		member = "%s is no longer a member"
	case j.State == engine.Finished:
		member = "%s is a voting member again, with the cluster's data"
	case j.State == engine.Undone:
		member = "the replacement of %s is undone"
	case j.Began(phaseAgree):
		member = "%s is a voting member again; the finishing steps are not done"
	case j.Began(phaseAdd):
		member = "the other members carry the cluster; %s is being added, and may have no vote yet"
	case j.Began(phaseRemove) || j.Began(phaseSetAside):
		member = "the other members carry the cluster; %s may be out of the member list"
	case j.Began(phaseStop):
		member = "the other members carry the cluster; %s may be stopped, and the member list is as it was"
	default:
		member = "the replacement of %s has changed nothing so far"
	}
	state := []string{fmt.Sprintf(member, plan.Name)}
	switch {
	case !m.HadData:
	case j.Cleaned && j.State == engine.Finished:
		state = append(state, "its old data was deleted by cleanup")
	case j.Done(phaseSetAside + "/" + m.Name):
		state = append(state, "its old data is kept in "+m.keptIn(j.ID))
	case j.Began(phaseSetAside):
		state = append(state, "its old data is in "+path.Join(m.DataDir, "member")+", or else in "+m.keptIn(j.ID))
	default:
		state = append(state, "its old data is in place, in "+path.Join(m.DataDir, "member"))
	}
	return state
}

func (j journal) count(phase string) string {
	done := 0
	for _, m := range j.spec.Masters {
		if j.Done(phase + "/" + m.Name) {
			done++
		}
	}
	return fmt.Sprintf("%d of %d masters", done, len(j.spec.Masters))
}

// where names a folder on the masters that had data, once for all that share it.
func (j journal) where(folder func(masterSpec) string) string {
	var places []string
	on := map[string][]string{}
	for _, m := range j.spec.Masters {
		if m.HadData {
			if on[folder(m)] == nil {
				places = append(places, folder(m))
			}
			on[folder(m)] = append(on[folder(m)], m.Name)
		}
	}
	for i, place := range places {
		if len(on[place]) == len(j.spec.Masters)+len(j.spec.Excluded) {
			return place + " on each master"
		}
		places[i] += " on " + strings.Join(on[place], ", ")
	}
	return strings.Join(places, " and ")
}
