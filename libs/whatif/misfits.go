package whatif

import (
	"slices"

	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// setAside takes the jobs that can never fit out of line, as somebody would have: one of them would hold
// up a StrictFIFO queue for ever. Under a log's own quota and strategy we know what people did, and replay that.
func (r *run) setAside() error {
	slices.Sort(r.misfits)
	misfits := slices.Compact(r.misfits)
	if r.misfits = nil; r.recorded != nil && r.policy.strict == nil && len(r.policy.quotas) == 0 {
		return nil
	}
	r.aside = append(r.aside, misfits...)
	return r.setInactive(misfits, true)
}

// recall has every job judged again, by new definitions.
func (r *run) recall() error {
	err := r.setInactive(r.aside, false)
	r.aside, r.misfits = nil, nil
	r.review()
	return err
}

func (r *run) setInactive(ids []jobID, inactive bool) error {
	return r.edit(ids, func(_ jobID, fact *logv1.Workload) { fact.Inactive = inactive })
}
