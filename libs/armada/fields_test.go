package armada_test

import (
	"math"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"usher.dev/usher/libs/armada/armadatest"
	armadapb "usher.dev/usher/proto/armada"
)

type (
	permissions = []*armadapb.Queue_Permissions
	subjects    = []*armadapb.Queue_Permissions_Subject
)

// full has every field that Armada stores.
func full() *armadapb.Queue {
	return &armadapb.Queue{
		Name: "a", PriorityFactor: 2, Cordoned: true, Labels: map[string]string{"team": "ml"}, RetryPolicies: []string{"second", "first"},
		Permissions: permissions{{Subjects: subjects{{Kind: "Group", Name: "ml"}}, Verbs: []string{"watch"}}},
		ResourceLimitsByPriorityClassName: map[string]*armadapb.PriorityClassResourceLimits{"high": {
			MaximumResourceFraction:       map[string]float64{"cpu": 0.5},
			MaximumResourceFractionByPool: map[string]*armadapb.PriorityClassPoolResourceLimits{"gpu": {MaximumResourceFraction: map[string]float64{"cpu": 0}}},
		}},
	}
}

var policies = armadatest.RetryPolicies("first", "second")

func TestARefusedQueueIsPermanentAndChangesNothing(t *testing.T) {
	server, client := start(t, policies)
	server.Set(full())
	for name, c := range map[string]struct {
		edit func(*armadapb.Queue)
		text string
	}{
		"no factor":         {func(q *armadapb.Queue) { q.PriorityFactor = 0 }, "priority factor"},
		"a factor below 1":  {func(q *armadapb.Queue) { q.PriorityFactor = 0.999 }, "priority factor"},
		"a lower-case kind": {func(q *armadapb.Queue) { q.Permissions[0].Subjects[0].Kind = "user" }, "kind"},
		"an empty key":      {func(q *armadapb.Queue) { q.Labels[""] = "v" }, "label"},
		"an empty value":    {func(q *armadapb.Queue) { q.Labels["k"] = "" }, "label"},
		"an unknown policy": {func(q *armadapb.Queue) { q.RetryPolicies = []string{"third"} }, `"third"`},
	} {
		t.Run(name, func(t *testing.T) {
			sent := full()
			c.edit(sent)
			fails(t, client.Put(t.Context(), sent), codes.InvalidArgument, permanent, c.text)
			equal(t, get(t, client, "a"), full())
		})
	}
}

func TestWhatArmadaDoesNotCheckIsStoredAsSent(t *testing.T) {
	_, client := start(t, policies)
	for name, edit := range map[string]func(*armadapb.Queue){
		"NaN":             func(q *armadapb.Queue) { q.PriorityFactor = math.NaN() },
		"infinity":        func(q *armadapb.Queue) { q.PriorityFactor = math.Inf(1) },
		"no subject name": func(q *armadapb.Queue) { q.Permissions[0].Subjects[0].Name = "" },
		"any verb":        func(q *armadapb.Queue) { q.Permissions[0].Verbs = []string{"sumbit"} },
		"any label":       func(q *armadapb.Queue) { q.Labels["a b/c/d"] = "é !" },
		"any name":        func(q *armadapb.Queue) { q.Name = `A "b"/é` },
		"any limit": func(q *armadapb.Queue) {
			q.ResourceLimitsByPriorityClassName["?"] = &armadapb.PriorityClassResourceLimits{MaximumResourceFraction: map[string]float64{"": -1, "cpu": 7}}
		},
		"order and repeats": func(q *armadapb.Queue) {
			entry := &armadapb.Queue_Permissions{
				Subjects: subjects{{Kind: "User", Name: "z"}, {Kind: "Group", Name: "a"}, {Kind: "User", Name: "z"}},
				Verbs:    []string{"watch", "cancel", "watch"},
			}
			q.Permissions = permissions{entry, {}, entry}
		},
	} {
		t.Run(name, func(t *testing.T) {
			sent := full()
			edit(sent)
			check(t, client.Put(t.Context(), sent))
			if got := get(t, client, sent.GetName()); !proto.Equal(got, sent) { // which holds NaN equal to itself
				t.Errorf("got %v, want %v", got, sent)
			}
		})
	}
}

func TestOwnersBecomeTheFirstPermission(t *testing.T) {
	_, client := start(t, policies)
	sent, want := full(), full()
	sent.GroupOwners, sent.UserOwners = []string{"admins"}, []string{"zoe", "al"}
	want.Permissions = append(permissions{{
		Subjects: subjects{{Kind: "User", Name: "zoe"}, {Kind: "User", Name: "al"}, {Kind: "Group", Name: "admins"}},
		Verbs:    []string{"submit", "cancel", "preempt", "reprioritize", "watch"},
	}}, want.Permissions...)
	check(t, client.Put(t.Context(), sent))
	equal(t, get(t, client, "a"), want)
}

func TestPutReplacesTheWholeQueue(t *testing.T) {
	server, client := start(t, policies)
	server.Set(full())
	sent := queue("a")
	sent.Labels, sent.Permissions = map[string]string{}, permissions{}
	check(t, client.Put(t.Context(), sent))
	equal(t, get(t, client, "a"), queue("a"))
}

func TestDeprecatedFieldsVanish(t *testing.T) {
	_, client := start(t)
	sent := queue("a")
	for _, number := range []protowire.Number{5, 9} {
		message := sent.ProtoReflect()
		message.SetUnknown(protowire.AppendString(protowire.AppendTag(message.GetUnknown(), number, protowire.BytesType), "\x0a\x03cpu"))
	}
	check(t, client.Put(t.Context(), sent))
	equal(t, get(t, client, "a"), queue("a"))
}

func TestARepeatedRetryPolicyIsSentOnce(t *testing.T) {
	_, client := start(t, policies)
	sent := full()
	sent.RetryPolicies = []string{"second", "first", "second"}
	check(t, client.Put(t.Context(), sent))
	equal(t, get(t, client, "a"), full())
	equal(t, sent.GetRetryPolicies(), []string{"second", "first", "second"})
}

func TestAnOlderServerDropsFieldsInSilence(t *testing.T) {
	_, client := start(t, armadatest.Older())
	check(t, client.Put(t.Context(), full()))
	equal(t, get(t, client, "a"), &armadapb.Queue{Name: "a", PriorityFactor: 2, Permissions: full().GetPermissions()})
}

func TestANewerServersFieldsSurviveARoundTrip(t *testing.T) {
	server, client := start(t, armadatest.Newer())
	stored := queue("a")
	armadatest.SetFutureField(stored, "kept")
	server.Set(stored)
	check(t, client.Put(t.Context(), list(t, client)[0]))
	equal(t, armadatest.FutureField(server.Queue("a")), "kept")
	check(t, client.Put(t.Context(), queue("a")))
	equal(t, armadatest.FutureField(server.Queue("a")), "")
}
