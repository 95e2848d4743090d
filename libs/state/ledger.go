package state

import (
	"iter"
	"maps"
	"slices"
	"time"

	"usher.dev/usher/libs/fairshare"
	"usher.dev/usher/libs/quota"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

// Ledger is what a queue's workloads hold, and what they have held.
type Ledger struct {
	Usage   quota.Amounts
	Account fairshare.Account
	// Runtimes is how long the last of them to finish had run, the oldest first. It is
	// replaced, never changed.
	Runtimes []time.Duration
	holders  roster
}

// keptRuntimes is enough for a median, and few enough to follow a change of habit.
const keptRuntimes = 32

func (l *Ledger) noteRuntime(runtime time.Duration) {
	l.Runtimes = append(slices.Clip(l.Runtimes[max(0, len(l.Runtimes)+1-keptRuntimes):]), runtime)
}

func newLedger() Ledger {
	return Ledger{Usage: quota.Amounts{}}
}

// Reserving counts the workloads that hold quota.
func (l *Ledger) Reserving() int { return l.holders.len() }

// Holders yields the workloads that hold quota, by arrival.
func (l *Ledger) Holders() iter.Seq[*Workload] { return l.holders.all }

// Admitted counts the holders that await no admission check, and sums what they hold.
func (l *Ledger) Admitted() (count int, usage quota.Amounts) {
	count, usage = l.Reserving(), maps.Clone(l.Usage)
	for w := range l.Holders() {
		if r := w.Reservation; r.AwaitsChecks() {
			count--
			for i, podSet := range r.Admission.PodSets {
				usage.Add(podSet.Grants, -r.Pods[i])
			}
		}
	}
	return count, usage
}

// Price is what a flavor's usage is multiplied by in every account.
func (s *State) Price(flavor string) float64 {
	if spec := s.Flavor(flavor); spec != nil {
		return orOne(spec.Price)
	}
	return 1
}

// ChargeEntry adds an admission's entry penalty to an account.
func (s *State) ChargeEntry(account *fairshare.Account, admission *logv1.Admission) {
	for _, podSet := range admission.GetPodSets() {
		for _, grant := range podSet.Grants {
			account.ChargeEntry(grant.Resource, grant.PerPod*int64(podSet.Count), s.Price(grant.Flavor), s.Aging)
		}
	}
}

// book counts the grants of that many pods from now on. Negative pods give them back.
func (s *State) book(l *Ledger, grants []*logv1.Grant, pods int32) {
	l.Usage.Add(grants, pods)
	l.Account.Settle(s.Time, s.Aging)
	for _, grant := range grants {
		l.Account.Reserve(grant.Resource, grant.Flavor, grant.PerPod*int64(pods), s.Price(grant.Flavor))
	}
}

// settleAccounts ends the time that was lived under the present half-life and prices.
func (s *State) settleAccounts() {
	for account := range s.accounts {
		account.Settle(s.Time, s.Aging)
	}
}

func (s *State) reprice(flavor string) {
	s.settleAccounts()
	for account := range s.accounts {
		account.Reprice(flavor, s.Price(flavor))
	}
}

func (s *State) accounts(yield func(*fairshare.Account) bool) {
	for lq := range s.LocalQueues() {
		if !yield(&lq.Account) {
			return
		}
	}
	for cq := range values(&s.clusterQueues) {
		if !yield(&cq.Account) {
			return
		}
	}
}
