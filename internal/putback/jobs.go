package putback

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/etcd-restore/etcd-restore/internal/objects"
	"github.com/etcd-restore/etcd-restore/internal/outcome"
	"github.com/etcd-restore/etcd-restore/internal/shell"
)

func isSuspended(o map[string]any) bool { return objects.Map(o, "spec")["suspend"] == true }

func suspend(o *object) {
	_ = unstructured.SetNestedField(o.Object, true, "spec", "suspend") // It fails only on a spec that the server would refuse.
}

func resumeCommand(id objects.ID) outcome.Hint {
	return outcome.Command(`kubectl patch %s %s -n %s -p '{"spec":{"suspend":false}}'`, id.Type, shell.Quote(id.Name), shell.Quote(id.Namespace))
}

// suspendJob keeps a Job from running twice. Nothing in the cluster tells whether it finished after the backup.
func suspendJob(it *item, job *object, result *Result) {
	switch {
	case isSuspended(job.Object):
	case it.named:
		result.note("the Job had not finished at the time of the backup, so it runs again from the start")
	default:
		suspend(job)
		noteSuspendedJob(result)
	}
}

func noteSuspendedJob(result *Result) {
	result.note("the Job is suspended, because it may have finished after the backup; only if it must run again from the start, run: %s", resumeCommand(result.ID))
}

// suspendCronJob is for a CronJob that is overwritten. Its controller would at once start the last run that the new settings say was missed.
// A CronJob that is created has missed none, since it has no status.
func suspendCronJob(it *item, cronJob, live *object, result *Result) {
	differs := func(field string) bool {
		return objects.Text(cronJob.Object, "spec", field) != objects.Text(live.Object, "spec", field)
	}
	startsMissedRun := isSuspended(live.Object) || differs("schedule") || differs("timeZone")
	switch {
	case isSuspended(cronJob.Object) || !startsMissedRun:
	case it.named:
		result.note("the CronJob may start a missed run immediately")
	default:
		suspend(cronJob)
		result.note("the CronJob is suspended, because it could start a missed run immediately; when that is safe, run: %s", resumeCommand(result.ID))
	}
}
