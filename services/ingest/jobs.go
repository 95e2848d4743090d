package ingest

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/frameworks"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// jobSource is the jobs of every framework.
type jobSource struct{ *Cluster }

func (s jobSource) uids() []string { return uidsByVersion(s.Jobs.List()) }

func (s jobSource) look(uid string) (metav1.Object, *logv1.Object) {
	job := s.Jobs.Find(uid)
	if job == nil {
		return nil, nil
	}
	return job, identified(s.describeJob(job), job)
}

func (s jobSource) exists(ctx context.Context, o *logv1.Object) (bool, error) {
	return s.Jobs.Exists(ctx, o.GetWorkload().GetFramework(), o.Namespace, o.Name, o.Uid)
}

func (s jobSource) onChange(ctx context.Context, f func(uid string, deleted bool)) error {
	return s.Jobs.OnChange(ctx, func(job frameworks.Job, deleted bool) { f(string(job.GetUID()), deleted) })
}

func (c *Cluster) describeJob(job frameworks.Job) *logv1.Object {
	var labels map[string]string
	if namespace := c.Namespaces.Get("", job.GetNamespace()); namespace != nil {
		labels = namespace.Labels
	} else if !c.jobRules.settings.ManagedJobsNamespaceSelector.Empty() && !frameworks.StampOf(job).HasAdmission() {
		return nil // the namespace's arrival brings us back
	}
	if !c.jobRules.manages(job, labels) {
		return nil
	}
	fact := job.Describe()
	c.tariff(job.GetNamespace()).Charge(fact, frameworks.PodSpecs(job)...)
	return &logv1.Object{Kind: &logv1.Object_Workload{Workload: fact}}
}

// keepDemand leaves a running TrainJob at the size that it was admitted with. Its controller
// works from a copy of the runtime, so editing or deleting that does not change its pods, and
// the webhook suspends it for any edit of its own that would.
func keepDemand(job *frameworks.Custom, fact *logv1.Workload, was logged) {
	old := was.fact.GetWorkload()
	if !job.Rendered() || !fact.Running || !was.holdsQuota || fact.StampEpoch > was.epoch {
		return
	}
	if len(fact.Demand.PodSets) != len(old.Demand.PodSets) {
		fact.Reclaimable = old.Reclaimable
	}
	fact.Demand.PodSets, fact.Blocked = old.Demand.PodSets, old.Blocked
}
