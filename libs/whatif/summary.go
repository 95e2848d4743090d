package whatif

import (
	"cmp"
	"slices"
	"time"

	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/swf"
)

// Summary describes a Demand. Nothing in it depends on a policy.
type Summary struct {
	// Begin is zero for a trace that has no dates.
	Begin    time.Time `json:"begin,omitzero"`
	Length   Seconds   `json:"lengthSeconds"`
	Resource string    `json:"resource"`
	// Jobs are those whose waits are measured.
	Jobs int `json:"jobs"`
	// Tenants has the one that asked for most first.
	Tenants []Tenant `json:"tenants"`
	// LargeFrom is the size of the smallest large job in cores, bytes or devices, or zero if all are alike.
	LargeFrom float64 `json:"largeFrom"`

	Skipped []Skipped `json:"skippedRows,omitempty"`
	// Carried had their quota at the beginning, and NeverInLine were held back all along. Neither are among Jobs.
	Carried     int `json:"runningAtBeginning,omitzero"`
	NeverInLine int `json:"neverInLine,omitzero"`
	// Withdrawn and Unfinished have no known run time.
	Withdrawn  int `json:"withdrawn,omitzero"`
	Unfinished int `json:"unfinished,omitzero"`
	// CutShort were stopped at their time limit, so all that is known is that they needed more.
	CutShort int `json:"cutShort,omitzero"`
	// Lull is the longest time with no submission, if that is most of a long trace.
	Lull Seconds `json:"lullSeconds,omitzero"`
	// Resubmissions is how often a job was edited or resumed before it had started.
	Resubmissions int `json:"resubmissions,omitzero"`
}

// Tenant is a LocalQueue, or a user of a trace.
type Tenant struct {
	Name string `json:"name"`
	// Work is its fraction of all jobs' size times run time, within the log. It is Heavy if that is above the mean.
	Work  float64 `json:"work"`
	Heavy bool    `json:"heavy"`

	index int // in Demand.tenants
}

// Skipped is the rows of a trace that were left out for one reason.
type Skipped struct {
	Reason    swf.Reason `json:"reason"`
	Rows      int        `json:"rows"`
	FirstLine int        `json:"firstLine"`
}

// Seconds is a length of time.
type Seconds float64

func secondsOf(d time.Duration) Seconds { return Seconds(d.Seconds()) }

// Summary describes the demand.
func (d *Demand) Summary() Summary { return d.summary }

// unit is how many of a quota's amounts make a core, byte or device.
func (d *Demand) unit() float64 {
	if d.resource == quota.CPU {
		return 1000
	}
	return 1
}

func (d *Demand) summarize() {
	s := &d.summary
	s.Length, s.Resource, s.Jobs, s.Carried = secondsOf(d.end.Sub(d.begin)), d.resource, len(d.arrivals), len(d.jobs)-len(d.arrivals)
	work, present, total := make([]float64, len(d.tenants)), make([]bool, len(d.tenants)), 0.0
	for _, j := range d.jobs {
		kind := d.kinds[j.kind]
		switch present[kind.tenant] = true; {
		case j.withdrawn != 0:
			s.Withdrawn++
		case j.runtime == unknownRuntime:
			s.Unfinished++
		case d.recorded == nil:
			work[kind.tenant] += float64(kind.size) * j.runtime.Seconds()
		}
	}
	for i, t := range d.tenants {
		if d.recorded != nil { // a job that runs on has no run time, and may be the heaviest
			work[i] = d.recorded.shares.of(i).used
		}
		if total += work[i]; present[i] { // its only job may have been moved to another queue
			s.Tenants = append(s.Tenants, Tenant{Name: t.String(), index: i})
		}
	}
	for i := range s.Tenants {
		if t := &s.Tenants[i]; total > 0 {
			t.Work = work[t.index] / total
			t.Heavy = t.Work*float64(len(s.Tenants)) > 1+1e-9 // equals must not differ by rounding
		}
	}
	slices.SortFunc(s.Tenants, func(a, b Tenant) int { return cmp.Or(cmp.Compare(b.Work, a.Work), cmp.Compare(a.Name, b.Name)) })
	if s.LargeFrom = d.largeFrom(); d.recorded == nil {
		s.Lull = secondsOf(d.lull())
	}
}

// lull finds a submit time that is wrong by years, which would swamp the utilisation.
func (d *Demand) lull() time.Duration {
	for i := 1; i < len(d.arrivals); i++ {
		if gap := time.Duration(d.jobs[d.arrivals[i]].submitted - d.jobs[d.arrivals[i-1]].submitted); gap > max(d.end.Sub(d.begin)/2, 30*24*time.Hour) {
			return gap
		}
	}
	return 0
}

// largeFrom is the least size above the 95th percentile, or else the greatest, unless that is the only one.
func (d *Demand) largeFrom() float64 {
	sizes := make([]float64, len(d.arrivals))
	for i, id := range d.arrivals {
		sizes[i] = d.sizeOf(id)
	}
	slices.Sort(sizes)
	usual := percentile(sizes, 95)
	switch i := slices.IndexFunc(sizes, func(size float64) bool { return size > usual }); {
	case i >= 0:
		return sizes[i]
	case sizes[0] < usual:
		return usual
	}
	return 0
}

func (d *Demand) sizeOf(id jobID) float64 { return float64(d.kinds[d.jobs[id].kind].size) / d.unit() }

// percentile takes the nearest rank, so that it is always a value that occurred.
func percentile(sorted []float64, p int) float64 { return sorted[(len(sorted)*p+99)/100-1] }
