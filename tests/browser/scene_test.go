package browser

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"usher.dev/usher/libs/eventlog/logtest"
	"usher.dev/usher/libs/state"
	logv1 "usher.dev/usher/proto/usher/log/v1"
)

const (
	gpu      = "nvidia.com/gpu"
	gib      = 1 << 30
	longName = "hyperparameter-sweep-of-the-multilingual-acoustic-model-v12-0042"
)

// team keeps a few jobs in line during its part of the scene.
type team struct {
	namespace, queue, clusterQueue string
	weight                         float64
	jobs                           []string
	gpus                           []int64
	backlog                        int
	from, until                    float64
}

var teams = []team{
	{"language", "pretraining", "training", 2, []string{"pretrain-7b", "ablation", "long-context"}, []int64{2, 4, 4}, 4, 0, 1},
	{"vision", "experiments", "training", 1, []string{"segmenter", "vit-finetune", "diffusion"}, []int64{2, 2, 4}, 3, 0.15, 1},
	{"speech", "experiments", "training", 1, []string{"asr-conformer", "tts-vocoder"}, []int64{2, 4}, 3, 0.6, 1},
	{"robotics", "simulation", "training", 1, []string{"grasp-policy", "sim-to-real"}, []int64{2, 4}, 2, 0.35, 0.65},
	{"vision", "benchmarks", "evaluation", 1, []string{"eval-coco"}, []int64{1, 2}, 1, 0, 1},
	{"safety", "benchmarks", "evaluation", 1, []string{"red-team-suite"}, []int64{1, 2}, 1, 0, 1},
	{"analytics", "nightly", "batch", 1, []string{"sessionize", "feature-backfill"}, []int64{0}, 2, 0, 1},
	{"ranking", "pipelines", "batch", 1, []string{"embed-catalog"}, []int64{0}, 1, 0, 1},
}

// flavor has eight CPUs and 32Gi for each of its GPUs, or for each unit if it has none.
func flavor(name string, units int64, gpus bool) *logv1.FlavorQuota {
	f := &logv1.FlavorQuota{Flavor: name, Nominal: []int64{units * 8000, units * 32 * gib}}
	if gpus {
		f.Nominal = append(f.Nominal, units)
	}
	return f
}

func clusterQueue(name, cohort string, flavors ...*logv1.FlavorQuota) *logv1.Object {
	o := logtest.ClusterQueue(name, 0)
	o.GetClusterQueue().Cohort = cohort
	o.GetClusterQueue().ResourceGroups = []*logv1.ResourceGroup{{Resources: []string{"cpu", "memory", gpu}[:len(flavors[0].Nominal)], Flavors: flavors}}
	return o
}

func job(log *logtest.Log, namespace, queue, name string, gpus int64) *logv1.Object {
	o := logtest.Job(namespace, name, 0)
	w := o.GetWorkload()
	w.CreatedUnix, w.MaxExecutionSeconds, w.Demand.Queue = log.Now.Unix(), 7200, queue
	w.Demand.PodSets[0].Count = 4
	w.Demand.PodSets[0].Requests = []*logv1.Request{{Resource: "cpu", Amount: 6000}, {Resource: "memory", Amount: 16 * gib}}
	if gpus > 0 {
		w.Demand.PodSets[0].Count = int32(gpus)
		w.Demand.PodSets[0].Requests = append(w.Demand.PodSets[0].Requests, &logv1.Request{Resource: gpu, Amount: 1})
	}
	return o
}

func define(log *logtest.Log) {
	framework := func(name, kind, version string, state logv1.FrameworkState, message string) *logv1.Object {
		return &logv1.Object{Name: name, Kind: &logv1.Object_Framework{Framework: &logv1.Framework{Kind: kind, ApiVersion: version, State: state, Message: message}}}
	}
	objects := []*logv1.Object{
		{Name: "a100", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}},
		{Name: "h100", Kind: &logv1.Object_Flavor{Flavor: &logv1.Flavor{}}},
		{Name: "research", Kind: &logv1.Object_Cohort{Cohort: &logv1.Cohort{Parent: "company"}}},
		clusterQueue("training", "research", flavor("h100", 32, true), flavor("a100", 16, true)),
		clusterQueue("evaluation", "research", flavor("a100", 24, true)),
		clusterQueue("batch", "company", flavor("standard", 40, false)),
		clusterQueue("sandbox", "", flavor("standard", 4, false)),
		framework("batch/job", "Job", "batch/v1", logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE, ""),
		framework("jobset.x-k8s.io/jobset", "JobSet", "jobset.x-k8s.io/v1alpha2", logv1.FrameworkState_FRAMEWORK_STATE_AVAILABLE, ""),
		framework("kubeflow.org/tfjob", "TFJob", "", logv1.FrameworkState_FRAMEWORK_STATE_NOT_INSTALLED, "CRD tfjobs.kubeflow.org does not exist"),
	}
	for _, t := range teams {
		objects = append(objects, logtest.LocalQueue(t.namespace, t.queue, t.clusterQueue, t.weight))
	}
	log.Observe(objects...)
}

// play logs a cluster's life for that long, in that many rounds. At its end vision/retired has been
// deleted, and speech's longName is the last to have joined the line.
func play(log *logtest.Log, length time.Duration, rounds int) {
	define(log)
	log.Observe(job(log, "vision", "experiments", "retired", 1))
	log.Admit()
	log.Start("vision", "retired")
	log.Finish("vision", "retired")
	log.Delete("vision", "retired")

	random := rand.New(rand.NewPCG(3, 3))
	ends := map[*logv1.Object]time.Time{}
	var jobs []*logv1.Object
	for round := range rounds {
		log.Wait(length / time.Duration(rounds))
		jobs = slices.DeleteFunc(jobs, func(o *logv1.Object) bool {
			over := !ends[o].IsZero() && ends[o].Before(log.Now)
			if over {
				log.Finish(o.Namespace, o.Name)
			}
			return over
		})
		var submitted []*logv1.Object
		for _, t := range teams {
			if at := float64(round) / float64(rounds); at < t.from || at > t.until || t.backlog == 1 && random.IntN(rounds) > 55 {
				continue
			}
			var waiting int
			log.Read(func(s *state.State) { waiting = s.LocalQueue(t.namespace, t.queue).Pending() })
			for range min(t.backlog-waiting, 1+60/rounds) {
				name := fmt.Sprintf("%s-%04x", t.jobs[random.IntN(len(t.jobs))], random.IntN(1<<16))
				submitted = append(submitted, job(log, t.namespace, t.queue, name, t.gpus[random.IntN(len(t.gpus))]))
			}
		}
		log.Observe(submitted...)
		jobs = append(jobs, submitted...)
		admitted := log.Admit()
		for _, o := range jobs {
			if slices.Contains(admitted, o.Name) {
				log.Start(o.Namespace, o.Name)
				ends[o] = log.Now.Add(time.Duration(10+random.IntN(25)) * time.Minute)
			}
		}
	}
	log.Observe(job(log, "speech", "experiments", longName, 16))
	log.Wait(time.Minute)
}
