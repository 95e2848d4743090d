package armada

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/armada/armadatest"
	"usher.dev/usher/libs/expect"
	armadapb "usher.dev/usher/proto/armada"
	"usher.dev/usher/tests/rig"
)

func (c *cluster) testSchema(t *testing.T) {
	const limit = "resourceLimitsByPriorityClassName: {low: {maximumResourceFraction: {cpu: "
	for spec, refusal := range map[string]string{
		"":                                 "",
		"priorityFactor: 1.5":              "",
		`priorityFactor: "1.5"`:            "",
		"priorityFactor: 1500m":            "",
		limit + "0.5, gpu: 1}}}":           "",
		"priorityFactor: 0.5":              "greater than or equal to 1",
		"priorityFactor: high":             "spec.priorityFactor",
		limit + "1.5}}}":                   "less than or equal to 1",
		`labels: {team: ""}`:               "spec.labels.team",
		"driftPolicy: Ignore":              `"Repair", "Report"`,
		"permissions: [{verbs: [summit]}]": `"submit"`,
		"permissions: [{subjects: [{kind: user, name: x}]}]": `"User"`,
	} {
		err := c.resource(t, "a", "trial").tryApply(spec, metav1.DryRunAll)
		if (err == nil) != (refusal == "") || err != nil && expect.Says(err.Error(), refusal) != nil {
			t.Errorf("{%s}: got %v, want %q", spec, err, refusal)
		}
	}
}

// Each case has the queue of its own name.
func (c *cluster) testQueues(t *testing.T) {
	for name, test := range map[string]func(resource){
		"lifecycle": testLifecycle, "orphan": testOrphan, "repair": testRepair, "report": testReport, "cordon": testCordon,
		"stranger": testStranger, "rivals": testRivals, "unlisted": testUnlisted, "invalid": testInvalid, "refused": testRefused,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(c.resource(t, "a", name))
		})
	}
}

func testLifecycle(r resource) {
	r.apply(`priorityFactor: 1500m, cordoned: true, labels: {team: ml}, permissions: [{subjects: [{kind: Group, name: ml}], verbs: [submit, watch]}],
		resourceLimitsByPriorityClassName: {low: {maximumResourceFraction: {cpu: 0.5}, maximumResourceFractionByPool: {spot: {maximumResourceFraction: {cpu: 1}}}}}`)
	r.await("Synced")
	r.want(&armadapb.Queue{
		PriorityFactor: 1.5, Cordoned: true, Labels: map[string]string{"team": "ml"},
		Permissions: []*armadapb.Queue_Permissions{{Subjects: []*armadapb.Queue_Permissions_Subject{{Kind: "Group", Name: "ml"}}, Verbs: []string{"submit", "watch"}}},
		ResourceLimitsByPriorityClassName: map[string]*armadapb.PriorityClassResourceLimits{"low": {
			MaximumResourceFraction:       map[string]float64{"cpu": 0.5},
			MaximumResourceFractionByPool: map[string]*armadapb.PriorityClassPoolResourceLimits{"spot": {MaximumResourceFraction: map[string]float64{"cpu": 1}}},
		}},
	})
	table, err := r.client.Discovery().RESTClient().Get().AbsPath("/apis/core.armadaproject.io/v1alpha1/namespaces/a/queues", r.name).
		SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(r.t.Context())
	check(r.t, errors.Join(err, expect.Says(string(table), `"True","Synced","1500m","Repair"`)))

	version := r.get().GetResourceVersion()
	r.awaitListings(r.t)
	check(r.t, errors.Join(expect.Is(r.writes(), 1), expect.Is(r.get().GetResourceVersion(), version)))

	r.apply("priorityFactor: 3, cordoned: false")
	r.await("Synced")
	r.want(&armadapb.Queue{PriorityFactor: 3})
	r.awaitEvent("Normal Updated", "priorityFactor: 1.5 → 3")

	r.delete()
	r.awaitGone()
	check(r.t, errors.Join(expect.Is(r.factor(), 0), expect.Is(r.writes(), 3)))
}

func testOrphan(r resource) {
	r.apply("priorityFactor: 2, deletionPolicy: Orphan")
	r.await("Synced")
	r.delete()
	r.awaitGone()
	check(r.t, errors.Join(expect.Is(r.factor(), 2), expect.Is(len(r.armada.Queue(r.name).Labels), 0)))
}

func testRepair(r resource) {
	r.apply("priorityFactor: 2")
	r.await("Synced")
	drifts, repairs := r.syncer.metric(r.t, "usher_armada_drifts_total"), r.syncer.metric(r.t, "usher_armada_repairs_total")

	// As armadactl's update does, this wipes the labels that say whose it is.
	r.armada.Set(&armadapb.Queue{Name: r.name, PriorityFactor: 9, UserOwners: []string{"mallory"}})
	r.awaitEvent("Warning Drifted", "priorityFactor: 2 → 9", "permissions[User mallory]: none → cancel")
	r.awaitEvent("Normal Repaired", "priorityFactor: 9 → 2")
	r.want(&armadapb.Queue{PriorityFactor: 2})
	r.awaitPage(r.t, "/namespaces/a/armadaqueues/repair", "Drifted", "Repaired", "permissions[User mallory]")

	r.armada.Delete(r.name)
	r.awaitEvent("Warning Drifted", "deleted in Armada")
	r.awaitEvent("Normal Repaired", "Created the queue again")
	r.want(&armadapb.Queue{PriorityFactor: 2})
	check(r.t, errors.Join(expect.Is(r.writes(), 3),
		expect.Is(r.syncer.metric(r.t, "usher_armada_drifts_total") >= drifts+2, true), expect.Is(r.syncer.metric(r.t, "usher_armada_repairs_total") >= repairs+2, true)))
}

func testReport(r resource) {
	r.apply("priorityFactor: 2, driftPolicy: Report")
	r.await("Synced")
	r.editFactor(9)
	r.await("Drifted", "priorityFactor: 2 → 9")
	r.awaitListings(r.t)
	check(r.t, errors.Join(expect.Is(r.factor(), 9), expect.Is(r.syncer.metric(r.t, "usher_armada_queues", `reason="Drifted"`), 1)))
	r.editFactor(2)
	r.await("Synced")
	check(r.t, expect.Is(r.writes(), 1))
}

func testCordon(r resource) {
	r.apply("priorityFactor: 2")
	r.await("Synced")
	left := &armadapb.Queue{PriorityFactor: 3, Cordoned: true}
	armadatest.SetFutureField(left, "kept")
	r.armada.Edit(r.name, func(q *armadapb.Queue) {
		q.Cordoned = true
		armadatest.SetFutureField(q, "kept")
	})
	r.awaitListings(r.t)
	check(r.t, expect.Is(r.writes(), 1))
	r.apply("priorityFactor: 3")
	r.await("Synced")
	r.want(left)

	r.apply("priorityFactor: 3, cordoned: false")
	r.await("Synced")
	check(r.t, expect.Is(r.armada.Queue(r.name).Cordoned, false))
}

func testStranger(r resource) {
	r.armada.Set(&armadapb.Queue{Name: r.name, PriorityFactor: 9})
	r.apply("priorityFactor: 2")
	r.await("NotOwned", "spec.takeOver")
	r.delete()
	r.awaitGone()
	check(r.t, expect.Is(r.writes(), 0))

	r.apply("priorityFactor: 2, takeOver: true")
	r.awaitEvent("Normal TakenOver", "priorityFactor: 9 → 2")
	r.want(&armadapb.Queue{PriorityFactor: 2})
}

func testRivals(second resource) {
	first := second.resource(second.t, "b", second.name)
	first.apply("priorityFactor: 2")
	first.await("Synced")
	for range 2 {
		second.apply("priorityFactor: 3, takeOver: true")
		second.await("NameTaken", "namespace b")
		second.delete()
		second.awaitGone()
	}
	second.awaitEvent("Warning NameTaken")
	check(first.t, errors.Join(expect.Is(first.factor(), 2), expect.Is(first.writes(), 1)))

	second.apply("priorityFactor: 3")
	first.delete()
	second.await("Synced")
	check(second.t, expect.Is(second.factor(), 3))
}

func testUnlisted(r resource) {
	tenant := r.resource(r.t, "unlisted", r.name)
	tenant.apply("priorityFactor: 1")
	tenant.await("NamespaceNotListed", "--armada-namespaces")
	check(r.t, expect.Is(r.writes(), 0))
	r.apply("priorityFactor: 5") // the name is not the tenant's for having come first
	r.await("Synced")
	tenant.delete()
	tenant.awaitGone()
	check(r.t, expect.Is(r.factor(), 5))
}

// The schema cannot compare a string with a minimum.
func testInvalid(r resource) {
	r.apply("priorityFactor: 2")
	r.await("Synced")
	r.apply("priorityFactor: 500m")
	r.await("InvalidSpec", "spec.priorityFactor", "at least 1")
	check(r.t, expect.Is(r.factor(), 2))
}

func testRefused(r resource) {
	refuse := func(code codes.Code, text string) {
		r.hook(r.t, r.name, func(_ context.Context, call armadatest.Call, apply func() error) error {
			if call.IsWrite() {
				return status.Error(code, text)
			}
			return apply()
		})
	}
	refuse(codes.PermissionDenied, "usher does not have permission create_queue")
	r.apply("priorityFactor: 2")
	r.await("ArmadaError", "usher does not have permission create_queue")
	r.hooks.Delete(r.name)
	r.await("Synced")

	refuse(codes.InvalidArgument, armadatest.DatabaseFailure) // which for a deletion is worth another try
	r.delete()
	r.await("ArmadaError", armadatest.DatabaseFailure)
	r.hooks.Delete(r.name)
	r.awaitGone()
	check(r.t, expect.Is(r.factor(), 0))
}

// testDiff has the commands read the cluster. cmd/usher tests what they print.
func (c *cluster) testDiff(t *testing.T) {
	usher := func(args ...string) string {
		command := exec.CommandContext(t.Context(), rig.Usher(t), append([]string{"armada"}, args...)...)
		command.Env = c.usher.Env()
		output, _ := command.CombinedOutput()
		return string(output)
	}
	c.armada.Set(&armadapb.Queue{Name: "legacy", PriorityFactor: 2.5, GroupOwners: []string{"ops"}, Labels: map[string]string{"tier": "gold"}})
	before, exported, file := c.armada.Queue("legacy"), usher("export", "legacy", "-n", "b"), filepath.Join(t.TempDir(), "queues.yaml")
	check(t, os.WriteFile(file, []byte(exported), 0o600))
	writes := c.armada.Writes()
	check(t, expect.Says(usher("diff", "-f", file), "~ b/legacy would be taken over\n", "! a/invalid is InvalidSpec", "1 to change, 1 not ready"))
	check(t, expect.Is(c.armada.Writes(), writes))

	for _, manifest := range []string{exported, example(t)} {
		object := parse(t, []byte(manifest))
		r := c.resource(t, "b", object.GetName())
		object.SetNamespace(r.namespace)
		_, err := r.api().Create(t.Context(), object, metav1.CreateOptions{FieldValidation: metav1.FieldValidationStrict})
		check(t, err)
		r.await("Synced")
	}
	c.resource(t, "b", "legacy").want(before)
	if shown := usher("diff"); strings.Contains(shown, "legacy") || !strings.Contains(shown, "0 to change") {
		t.Error(shown)
	}
}

func example(t *testing.T) string {
	manifest, err := os.ReadFile(filepath.Join(rig.Root(t), "examples/armada/queue.yaml"))
	check(t, err)
	return string(manifest)
}
