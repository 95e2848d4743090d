package history_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/types/known/timestamppb"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/quota"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
	visibilityv1 "usher.dev/usher/proto/usher/visibility/v1"
)

// point is the part of one that is about CPUs.
type point struct{ Usage, Share, Pending, Admissions, MeanWait, MaxWait float64 }

func wantPoints(t *testing.T, what string, points []*visibilityv1.Point, wanted ...point) {
	t.Helper()
	var got []point
	for _, p := range points {
		got = append(got, point{p.Usage["cpu"], p.FairShare["cpu"], p.PendingWorkloads, float64(p.Admissions), p.MeanWaitSeconds, p.MaxWaitSeconds})
	}
	want(t, what, got, wanted, cmpopts.EquateApprox(1e-12, 0))
}

func namesOf(usage *visibilityv1.GetUsageHistoryResponse) string {
	var names []string
	for _, s := range usage.LocalQueues {
		names = append(names, s.Namespace+"/"+s.Name)
	}
	return strings.Join(names, " ")
}

// twoTenants takes 150 seconds. a holds 6 CPUs for the first 75. b asks for 4 at 30 and
// again at 60, and gets both at 75.
func twoTenants(log *logtest.Log) {
	run(log, "first", 6)
	log.Wait(30 * time.Second)
	log.Observe(job(log, "b", "second", 4, 0))
	log.Wait(30 * time.Second)
	log.Observe(job(log, "b", "third", 4, 0))
	log.Wait(15 * time.Second)
	log.Finish("a", "first")
	log.Admit()
	log.Wait(75 * time.Second)
}

var (
	pointsOfA = []point{{6, 5, 0, 1, 0, 0}, {1.5, 0.5, 0, 0, 0, 0}, {}}
	pointsOfB = []point{{0, 3, 0.5, 0, 0, 0}, {6, 7.5, 0.5, 2, 30, 45}, {8, 8, 0, 0, 0, 0}}
)

func testUsage(t *testing.T, db *database) {
	log, midnight := newLog(t)
	r := startReplica(t, log, db.url)
	twoTenants(log)

	pool := r.usage("pool", midnight, time.Minute)
	wantPoints(t, "the pool", pool.Points, point{6, 8, 0.5, 1, 0, 0}, point{7.5, 8, 0.5, 2, 30, 45}, point{8, 8, 0, 0, 0, 0})
	want(t, "its memory", pool.Points[2].Usage["memory"], 4<<30)
	want(t, "its LocalQueues", namesOf(pool), "b/default a/default")
	wantPoints(t, "b in the pool", pool.LocalQueues[0].Points, pointsOfB...)
	wantPoints(t, "a in the pool", pool.LocalQueues[1].Points, pointsOfA...)
	wantPoints(t, "b alone", r.usage("b/default", midnight.Add(time.Second), time.Minute).Points, pointsOfB...)
	want(t, "gaps", len(pool.Gaps), 0)
	want(t, "gaps in the days before the log", len(r.usage("pool", midnight.Add(-3*day), day).Gaps), 1)

	past, err := r.GetUsageHistory(r.ctx, &visibilityv1.GetUsageHistoryRequest{
		ClusterQueue: "pool", Start: timestamppb.New(midnight.Add(70 * time.Second)), End: timestamppb.New(midnight.Add(80 * time.Second)),
	})
	must(t, err)
	wantPoints(t, "ten seconds", past.Points, point{6, 8, 2, 0, 0, 0}, point{8, 8, 0, 2, 30, 45})
	for length, wanted := range map[time.Duration]string{5 * time.Minute: "5s 60", time.Hour: "30s 120", 90 * day: "24h0m0s 91"} {
		usage := r.usage("pool", log.Now.Add(-length), 0)
		want(t, "the step and points", fmt.Sprint(usage.Step.AsDuration(), len(usage.Points)), wanted)
	}

	before := db.rows()
	for range 10 {
		log.Wait(9 * day)
	}
	days := r.usage("b/default", midnight, day).Points
	want(t, "the first day's longest wait", days[0].MaxWaitSeconds, 45)
	wantPoints(t, "the last days", days[89:], point{Usage: 8, Share: 8}, point{Usage: 8, Share: 8})
	want(t, "the rows after 90 idle days", db.rows(), before)

	// Its holders stay in the pool, which shrinks, and its share is the other ClusterQueue's.
	moved := log.Now
	log.Observe(logtest.ClusterQueue("pool", 2), logtest.ClusterQueue("other", 5), logtest.LocalQueue("b", "default", "other", 3))
	log.Wait(5 * time.Second)
	wantPoints(t, "b once it has moved", r.usage("b/default", moved, 0).Points, point{Usage: 8, Share: 5})
	wantPoints(t, "the pool that it left", r.usage("pool", moved, 0).Points, point{Usage: 8, Share: 2})
}

// testUsageUnderChurn adds up the fold's reservations and lines each time that the clock moves.
func testUsageUnderChurn(t *testing.T, db *database) {
	log, midnight := newLog(t)
	r := startReplica(t, log, db.url)
	sums := map[string][3]float64{}
	churn(log, 1, 150, func(passed time.Duration) {
		log.Read(func(s *state.State) {
			weights, total := map[*state.LocalQueue]float64{}, 0.0
			for lq := range s.LocalQueues() {
				if lq.Pending()+lq.Reserving() > 0 {
					weights[lq], total = lq.Spec.Weight, total+lq.Spec.Weight
				}
			}
			for lq, weight := range weights {
				sum := sums[lq.Namespace]
				for w := range lq.Holders() {
					sum[0] += float64(w.Reservation.Amounts()[quota.Key{Flavor: "standard", Resource: "cpu"}]) / 1000 * passed.Seconds()
				}
				sum[1] += 8 * weight / total * passed.Seconds()
				sum[2] += float64(lq.Pending()) * passed.Seconds()
				sums[lq.Namespace] = sum
			}
		})
	})
	for _, step := range []time.Duration{5 * time.Second, 35 * time.Second, time.Hour} {
		got := map[string][3]float64{}
		for _, s := range r.usage("pool", midnight, step).LocalQueues {
			for _, p := range s.Points {
				seconds, sum := min(step, log.Now.Sub(p.Time.AsTime())).Seconds(), got[s.Namespace]
				got[s.Namespace] = [3]float64{sum[0] + p.Usage["cpu"]*seconds, sum[1] + p.FairShare["cpu"]*seconds, sum[2] + p.PendingWorkloads*seconds}
			}
		}
		want(t, fmt.Sprint("usage, share and line in steps of ", step), got, sums, cmpopts.EquateApprox(1e-9, 0))
	}
}

func testManyQueues(t *testing.T, db *database) {
	log, midnight := newLog(t)
	r := startReplica(t, log, db.url)
	objects := []*logv1.Object{logtest.ClusterQueue("pool", 1000)}
	for i := range 25 {
		namespace := fmt.Sprint("team", i+1)
		objects = append(objects, logtest.LocalQueue(namespace, "default", "pool", 1), job(log, namespace, "job", int64(i+1), 0))
	}
	log.Observe(objects...)
	log.Admit()
	log.Wait(time.Minute)
	usage := r.usage("pool", midnight, time.Minute)
	want(t, "the series", fmt.Sprintln(len(usage.LocalQueues), usage.LocalQueues[0].Namespace, usage.LocalQueues[19].Namespace), "21 team25 team6\n")
	wantPoints(t, "the five smallest", usage.LocalQueues[20].Points, point{Usage: 15, Share: 200, Admissions: 5})

	log.Finish("team1", "job")
	log.Wait(time.Minute)
	wantPoints(t, "a share that grew", r.usage("team2/default", midnight, time.Minute).Points, point{Usage: 2, Share: 40, Admissions: 1}, point{Usage: 2, Share: 1000.0 / 24})
	want(t, "the series with new rows", db.run("SELECT namespace FROM visibility.usage WHERE slot > $1 ORDER BY 1", midnight), []string{"", "team1"})

	labels := func(namespace, value string) *logv1.Object {
		return &logv1.Object{Name: namespace, Kind: &logv1.Object_CoreNamespace{CoreNamespace: &logv1.Namespace{Labels: map[string]string{"tier": value}}}}
	}
	selective, since := logtest.ClusterQueue("pool", 1000), log.Now
	selective.GetClusterQueue().NamespaceSelector.Requirements = []*logv1.Requirement{{Key: "tier", Operator: "In", Values: []string{"gold"}}}
	log.Observe(selective, labels("team2", "gold"))
	log.Wait(time.Minute)
	log.Observe(labels("team3", "gold"))
	log.Wait(time.Minute)
	wantPoints(t, "a share among those selected", r.usage("team2/default", since, time.Minute).Points, point{Usage: 2, Share: 1000}, point{Usage: 2, Share: 500})
}
