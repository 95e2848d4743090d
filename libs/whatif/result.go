package whatif

import "slices"

// Result is the figures of one history.
type Result struct {
	Policy string `json:"policy"`
	// Recorded says that it is what really happened.
	Recorded   bool    `json:"recorded"`
	All        Figures `json:"all"`
	LightUsers Figures `json:"lightUsers"`
	HeavyUsers Figures `json:"heavyUsers"`
	SmallJobs  Figures `json:"smallJobs"`
	LargeJobs  Figures `json:"largeJobs"`
	// Tenants is in the order of the Summary's.
	Tenants   []TenantFigures `json:"tenants"`
	Estimates []Accuracy      `json:"estimates,omitempty"`
	Timeline  []Point         `json:"timeline"`
}

// TenantFigures is the figures of one tenant's jobs.
type TenantFigures struct {
	Name string `json:"name"`
	Figures
}

// Figures describes some jobs. A pointer is nil where there was nothing to measure.
type Figures struct {
	Jobs int `json:"jobs"`
	// Wait is in seconds, over all but those that could not fit at any time.
	Wait *Spread `json:"waitSeconds"`
	// Slowdown is bounded, and over those that ran to their end.
	Slowdown *Spread `json:"slowdown"`
	// Utilisation is the fraction of all quota that their tenants held, and Fairness that of what
	// those were due. Classes of jobs have neither.
	Utilisation *float64 `json:"utilisation"`
	Fairness    *float64 `json:"fairness"`

	Preemptions  int          `json:"preemptions"`
	OutOfTime    int          `json:"stoppedAtTimeLimit"`
	NeverStarted NeverStarted `json:"neverStarted"`
}

// NeverStarted counts jobs by the reason.
type NeverStarted struct {
	NeverFit     int `json:"neverFit"`
	Withdrawn    int `json:"withdrawn"`
	StillWaiting int `json:"stillWaiting"`
}

// Total is their sum.
func (n NeverStarted) Total() int { return n.NeverFit + n.Withdrawn + n.StillWaiting }

// Spread describes some values.
type Spread struct {
	Mean   float64 `json:"mean"`
	Median float64 `json:"median"`
	P95    float64 `json:"p95"`
	Max    float64 `json:"max"`
}

const recordedName = "as recorded"

// Recorded returns what really happened, or nil for a trace.
func (d *Demand) Recorded() *Result {
	if d.recorded == nil {
		return nil
	}
	result := d.recorded.result(recordedName)
	result.Recorded = true
	return result
}

func (m *meter) result(policy string) *Result {
	d := m.demand
	jobsOf := make([][]jobID, len(d.tenants))
	var small, large []jobID
	for _, id := range d.arrivals {
		tenant := d.kinds[d.jobs[id].kind].tenant
		jobsOf[tenant] = append(jobsOf[tenant], id)
		if from := d.summary.LargeFrom; from > 0 && d.sizeOf(id) >= from {
			large = append(large, id)
		} else {
			small = append(small, id)
		}
	}
	capacity := m.timeline.total().quota
	figuresOf := func(tenants ...Tenant) Figures {
		var jobs []jobID
		var used, due, met float64
		for _, t := range tenants {
			share := m.shares.of(t.index)
			jobs, used, due, met = append(jobs, jobsOf[t.index]...), used+share.used, due+share.due, met+share.met
		}
		f := m.figures(jobs)
		f.Utilisation, f.Fairness = ratio(used, capacity), ratio(met, due)
		return f
	}

	tenants := d.summary.Tenants
	heavy := slices.IndexFunc(tenants, func(t Tenant) bool { return !t.Heavy }) // not all can be above the mean
	r := &Result{
		Policy: policy, All: figuresOf(tenants...), HeavyUsers: figuresOf(tenants[:heavy]...), LightUsers: figuresOf(tenants[heavy:]...),
		SmallJobs: m.figures(small), LargeJobs: m.figures(large), Timeline: m.timeline.points(d.unit()),
	}
	for _, t := range tenants {
		r.Tenants = append(r.Tenants, TenantFigures{t.Name, figuresOf(t)})
	}
	return r
}

func (m *meter) figures(jobs []jobID) Figures {
	f := Figures{Jobs: len(jobs)}
	waits, slowdowns := make([]float64, 0, len(jobs)), make([]float64, 0, len(jobs))
	for _, id := range jobs {
		o := m.outcomes[id]
		switch o.fate {
		case neverFits:
			if f.NeverStarted.NeverFit++; o.wait == 0 {
				continue
			}
		case withdrawn:
			f.NeverStarted.Withdrawn++
		case stillWaiting:
			f.NeverStarted.StillWaiting++
		}
		if waits = append(waits, o.wait.Seconds()); o.slowdown > 0 {
			slowdowns = append(slowdowns, float64(o.slowdown))
		}
		if f.Preemptions += int(o.preemptions); o.outOfTime {
			f.OutOfTime++
		}
	}
	f.Wait, f.Slowdown = spreadOf(waits), spreadOf(slowdowns)
	return f
}

func spreadOf(values []float64) *Spread {
	if len(values) == 0 {
		return nil
	}
	slices.Sort(values)
	var sum float64
	for _, value := range values {
		sum += value
	}
	return &Spread{sum / float64(len(values)), percentile(values, 50), percentile(values, 95), values[len(values)-1]}
}

func ratio(part, whole float64) *float64 {
	if whole <= 0 {
		return nil
	}
	return new(part / whole)
}
