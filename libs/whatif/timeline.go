package whatif

import "time"

// maxSteps is enough for a chart.
const maxSteps = 256

// level is how things stand, or that times seconds.
type level struct{ quota, used, waiting float64 }

func (l level) plus(other level, times float64) level {
	return level{l.quota + other.quota*times, l.used + other.used*times, l.waiting + other.waiting*times}
}

// timeline sums levels in equal steps. The steps double as it fills, since a log's length is not known in advance.
type timeline struct {
	length, step time.Duration
	sums         []level
}

func (t *timeline) add(d time.Duration, l level) {
	end := t.length + d
	for end > maxSteps*t.step {
		merged := make([]level, (len(t.sums)+1)/2, maxSteps)
		for i, sum := range t.sums {
			merged[i/2] = merged[i/2].plus(sum, 1)
		}
		t.sums, t.step = merged, 2*t.step
	}
	for t.length < end {
		i := int(t.length / t.step)
		if i == len(t.sums) {
			t.sums = append(t.sums, level{})
		}
		part := min(end-t.length, t.step-t.length%t.step)
		t.sums[i], t.length = t.sums[i].plus(l, part.Seconds()), t.length+part
	}
}

func (t *timeline) total() (total level) {
	for _, sum := range t.sums {
		total = total.plus(sum, 1)
	}
	return total
}

// Point is the means over one step of time.
type Point struct {
	// At counts from the beginning.
	At Seconds `json:"atSeconds"`
	// Quota and Used are in cores, bytes or devices.
	Quota   float64 `json:"quota"`
	Used    float64 `json:"used"`
	Waiting float64 `json:"waitingJobs"`
}

func (t *timeline) points(unit float64) []Point {
	points := make([]Point, len(t.sums))
	for i, sum := range t.sums {
		at := time.Duration(i) * t.step
		seconds := min(t.step, t.length-at).Seconds()
		points[i] = Point{secondsOf(at), sum.quota / seconds / unit, sum.used / seconds / unit, sum.waiting / seconds}
	}
	return points
}
