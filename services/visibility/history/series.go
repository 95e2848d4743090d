package history

import (
	"math"
	"math/big"

	"usher.dev/usher/libs/readmodel"
	"usher.dev/usher/libs/state"
)

// series is one LocalQueue's part in one ClusterQueue, or with no LocalQueue the whole. A
// LocalQueue that is made anew for another ClusterQueue has two.
type series struct {
	ClusterQueue string `json:"cluster_queue"`
	Namespace    string `json:"namespace"`
	LocalQueue   string `json:"local_queue"`
}

func (s series) whole() series { return series{ClusterQueue: s.ClusterQueue} }

func seriesOf(clusterQueue string, lq *state.LocalQueue) series {
	return series{readmodel.Text(clusterQueue), lq.Namespace, readmodel.Text(lq.Name)}
}

// part is what one workload's quota, or one LocalQueue's line, adds to a series and to its whole.
type part struct {
	series series
	levels figures
}

func holdingOf(r *state.Reservation) part {
	holding := part{seriesOf(r.ClusterQueue.Name, r.LocalQueue), figures{}}
	for key, amount := range r.Amounts() {
		holding.levels.add(used.of(readmodel.Text(key.Resource)), big.NewInt(amount), one)
	}
	return holding
}

// lineOf gives nothing for a LocalQueue that does not exist, so a tenant's typing errors make no series.
func lineOf(lq *state.LocalQueue) part {
	if lq == nil || lq.Spec == nil || lq.Pending()+lq.Reserving() == 0 {
		return part{}
	}
	line := part{seriesOf(lq.Spec.ClusterQueue, lq), figures{}}
	line.levels.add(pending, big.NewInt(int64(lq.Pending())), one)
	// Anyone can point a LocalQueue at a ClusterQueue, and that takes no share from those whom it serves.
	if w := lq.Spec.Weight; w > 0 && lq.Selected {
		billionths, _ := big.NewFloat(math.Round(min(w, 1e15) * 1e9)).Int(nil)
		line.levels.add(weight, billionths, one)
	}
	return line
}

func addQuota(levels figures, cq *state.ClusterQueue) {
	total := figures{}
	for key, amount := range cq.Nominal {
		total.add(nominal.of(readmodel.Text(key.Resource)), big.NewInt(amount), one)
	}
	levels.addAll(total, one)
	if weights := levels[weight]; weights != nil {
		each := new(big.Int).Quo(shareScale, weights)
		for resource, amount := range total.each(nominal) {
			levels.add(shared.of(resource), amount, one)
			levels.add(perWeight.of(resource), amount, each)
		}
	}
}
