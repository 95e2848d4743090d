package dashboard

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// colorCount is how many classes frame.css has for tenants.
const colorCount = 8

type queueName struct{ Namespace, Name string }

// palette has a class for each LocalQueue of one ClusterQueue.
type palette map[queueName]string

func newPalette(queues ...*visibilityv1.LocalQueue) palette {
	p := palette{}
	for _, lq := range queues {
		p.color(lq.Namespace, lq.Name)
	}
	return p
}

// color gives the next one to a LocalQueue that has none yet.
func (p palette) color(namespace, name string) string {
	key := queueName{namespace, name}
	if p[key] == "" {
		p[key] = fmt.Sprint("color", len(p)%colorCount)
	}
	return p[key]
}

// flavor is the bars of one ResourceFlavor.
type flavor struct {
	Name string
	Bars []bar
}

// bar is one quota's usage. Its lengths are percentages.
type bar struct {
	*visibilityv1.Quota
	// Used is drawn in grey, under the segments, and so shows where other tenants' usage is.
	Used     float64
	Segments []segment
	// Limit is where the nominal quota ends, and Beyond the length of what is used past that.
	Limit, Beyond float64
}

// segment is one LocalQueue's part of a bar.
type segment struct {
	queueName
	Usage, Color  string
	Start, Length float64
}

// flavorsOf draws quotas, with those LocalQueues' parts in color.
func flavorsOf(quotas []*visibilityv1.Quota, colors palette, queues ...*visibilityv1.LocalQueue) (flavors []flavor) {
	for _, q := range quotas {
		i := slices.IndexFunc(flavors, func(f flavor) bool { return f.Name == q.Flavor })
		if i < 0 {
			i, flavors = len(flavors), append(flavors, flavor{Name: q.Flavor})
		}
		flavors[i].Bars = append(flavors[i].Bars, newBar(q, colors, queues))
	}
	return flavors
}

func newBar(q *visibilityv1.Quota, colors palette, queues []*visibilityv1.LocalQueue) bar {
	nominal, used := number(q.Nominal), number(q.Usage)
	whole := max(nominal, used)
	b := bar{Quota: q, Used: percent(used, whole), Limit: percent(nominal, whole), Beyond: percent(used-nominal, whole)}
	var start float64
	for _, lq := range queues {
		for _, u := range lq.Usage {
			if u.Flavor == q.Flavor && u.Resource == q.Resource {
				// A re-created LocalQueue may also hold quota in the ClusterQueue that it left.
				length := min(percent(number(u.Usage), whole), max(0, b.Used-start))
				b.Segments = append(b.Segments, segment{queueName{lq.Namespace, lq.Name}, u.Usage, colors.color(lq.Namespace, lq.Name), start, length})
				start += length
			}
		}
	}
	return b
}

// tenant is a LocalQueue in a legend or a table of scores.
type tenant struct {
	*visibilityv1.LocalQueue
	Color string
	// Length is its score as a percentage of the highest that is finite.
	Length float64
}

// board is a ClusterQueue with its quota divided among its LocalQueues.
type board struct {
	*visibilityv1.ClusterQueue
	Flavors []flavor
	// Tenants has the lowest score first.
	Tenants []tenant
	colors  palette
}

func newBoard(cq *visibilityv1.ClusterQueue) *board {
	b := &board{ClusterQueue: cq, colors: newPalette(cq.LocalQueues...)}
	b.Flavors = flavorsOf(cq.Quotas, b.colors, cq.LocalQueues...)
	var highest float64
	for _, lq := range cq.LocalQueues {
		if score := lq.FairShare.GetScore(); !math.IsInf(score, 1) {
			highest = max(highest, score)
		}
	}
	for _, lq := range cq.LocalQueues {
		b.Tenants = append(b.Tenants, tenant{lq, b.colors.color(lq.Namespace, lq.Name), percent(lq.FairShare.GetScore(), highest)})
	}
	slices.SortStableFunc(b.Tenants, func(x, y tenant) int { return cmp.Compare(x.FairShare.GetScore(), y.FairShare.GetScore()) })
	return b
}

// Legend returns the tenants that have a part in the bars, in the same order.
func (b *board) Legend() (legend []tenant) {
	for _, lq := range b.LocalQueues {
		if len(lq.Usage) > 0 {
			legend = append(legend, tenant{LocalQueue: lq, Color: b.colors.color(lq.Namespace, lq.Name)})
		}
	}
	return legend
}
