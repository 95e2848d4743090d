package simulation

import (
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"testing/synctest"
	"time"

	"usher.dev/usher/libs/eventlog"
	"usher.dev/usher/libs/kube"
)

const (
	faultySteps = 1750
	moodSteps   = 250
	// restSteps bounds healing, which needs a tenth of it.
	restSteps = 50_000
)

// world is one run.
type world struct {
	rand    *rand.Rand
	removed fence
	began   time.Time
	healing bool
	// rebuilding lasts from the loss of the log to the next sync.
	rebuilding bool
	// unvouched lasts from the start of a term to the heartbeat that it waits for.
	unvouched bool
	stirred   time.Time // when anything but a queue's usage last changed

	api       *apiServer
	client    *kube.Client
	log       *fakeLog
	locks     map[eventlog.Role]*term
	processes []*process
	// late is the requests and appends that their senders have given up on, and that may still land.
	late []func()
	uses features
	memory
	moods map[string]float64
	weak  map[string]bool

	chores   []chore
	choresAt int // the version of the cluster that they were found in

	choices     []choice
	violation   string
	fingerprint hash.Hash64
	reached     map[string]int
}

// choice is something that could happen next.
type choice struct {
	weight float64
	do     func()
}

func newWorld(seed uint64, removed fence) *world {
	w := &world{
		rand: rand.New(rand.NewPCG(seed, 0)), removed: removed, began: time.Now(),
		locks: map[eventlog.Role]*term{}, moods: map[string]float64{}, weak: map[string]bool{},
		fingerprint: fnv.New64a(), reached: map[string]int{}, memory: newMemory(),
	}
	w.api, w.log = newAPIServer(w), newFakeLog(w)
	w.client = w.newClient()
	w.chooseFeatures()
	w.defineQueues()
	for _, service := range []string{"ingest", "admission", "queue-sync", "visibility"} {
		replicas := 2
		if service == "visibility" {
			replicas = 1 // it only folds, as all the others do too
		}
		for i := range replicas {
			p := &process{world: w, service: service, name: fmt.Sprint(service, "-", i), roleOf: rolesOf(service)}
			w.processes = append(w.processes, p)
			p.start()
		}
	}
	return w
}

func (w *world) stop() {
	for _, p := range w.processes {
		p.crash()
	}
}

func (w *world) suffer() {
	for i := 0; i < faultySteps && w.violation == ""; i++ {
		if i%moodSteps == 0 {
			clear(w.moods)
		}
		w.offerWork()
		w.offerUsers()
		w.offerAdmins()
		w.offerFaults()
		w.offer(0.3, func() { w.pass(time.Duration(w.rand.Int64N(int64(time.Second)))) })
		w.choose()
	}
}

// settle runs until there is nothing to do, and the cluster has stayed still for a while.
func (w *world) settle(stillFor time.Duration) {
	mostEvictions := w.mostEvictions()
	for step := 0; w.violation == ""; step++ {
		switch w.offerWork(); {
		case step == restSteps:
			w.violate("it never comes to rest")
		case w.evictions > mostEvictions:
			w.violate("the evictions do not end")
		case len(w.choices) > 0:
			w.choose()
		case time.Since(w.stirred) < stillFor, w.unvouched:
			w.pass(time.Second)
		default:
			return
		}
	}
}

// mostEvictions lets each workload be stopped for what went before, be preempted, and time out.
func (w *world) mostEvictions() int {
	return w.evictions + 3*max(w.unfinished(), len(slices.Collect(w.log.replay.AllPodGroups())))
}

// offerWork offers what a healthy system does by itself.
func (w *world) offerWork() {
	for _, p := range w.processes {
		p.offerWork()
	}
	w.offerControllers()
	if len(w.late) > 0 {
		w.offer(0.2*w.mood("late"), func() { take(w, &w.late)() })
	}
}

func (w *world) offer(weight float64, do func()) { w.choices = append(w.choices, choice{weight, do}) }

func (w *world) choose() {
	var total float64
	for _, c := range w.choices {
		total += c.weight
	}
	chosen, point := w.choices[0], w.rand.Float64()*total
	for _, chosen = range w.choices {
		if point -= chosen.weight; point < 0 {
			break
		}
	}
	w.choices = w.choices[:0]
	chosen.do()
}

// mood is a factor that lasts for a while. Each run has its own weak spots, and theirs is
// often so small as to be a stall; bugs need several of those at once.
func (w *world) mood(about string) float64 {
	if w.healing {
		return 1
	}
	if mood, found := w.moods[about]; found {
		return mood
	}
	if _, found := w.weak[about]; !found {
		w.weak[about] = w.rand.IntN(4) == 0
	}
	if w.moods[about] = pick(w, []float64{1, 1, 1, 3}); w.weak[about] {
		w.moods[about] = pick(w, []float64{0.002, 0.002, 0.05, 1})
	}
	return w.moods[about]
}

// mishap reports whether a fault of that likelihood strikes now.
func (w *world) mishap(about string, likelihood float64) bool {
	return !w.healing && w.rand.Float64() < likelihood*w.mood(about)
}

// pass moves the bubble's clock, and lets the deadlines that it passed take effect.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) say(format string, args ...any) {
	if *story {
		fmt.Printf("%9.3f %s\n", time.Since(w.began).Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
		w.say("VIOLATION: %s", w.violation)
	}
}

// catchPanic is deferred, so that a panic too comes with its seed.
func (w *world) catchPanic() {
	if cause := recover(); cause != nil {
		w.violate("panic: %v\n%s", cause, debug.Stack())
	}
}

func (w *world) must(err error) {
	if err != nil {
		w.violate("%v", err)
	}
}

func (w *world) oneIn(n int) bool { return w.rand.IntN(n) == 0 }

func pick[T any](w *world, from []T) T { return from[w.rand.IntN(len(from))] }

// take removes any one item.
func take[T any](w *world, from *[]T) T {
	i := w.rand.IntN(len(*from))
	item := (*from)[i]
	*from = append((*from)[:i], (*from)[i+1:]...)
	return item
}
