package frameworks

import (
	"slices"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/expect"
)

var (
	readVerbs = []string{"get", "list", "watch"}
	allVerbs  = []string{"get", "list", "watch", "delete", "patch"}
)

func (c *cluster) testRights(t *testing.T) {
	for name, try := range map[string]struct {
		kind    kind
		left    []string
		missing []string
	}{
		"a kind that Usher may not read":  {unreadable, nil, []string{"list", "watch", "patch"}},
		"a kind that Usher may not patch": {unwritable, allVerbs[:4], []string{"patch"}},
	} {
		c.run(t, name+" holds up no other, and heals", func(m *team) {
			m.allow(try.kind, try.left)
			m.establish(try.kind)
			stuck := m.apply(m.manifest(try.kind, "train"))
			m.awaitState(m.t, try.kind.framework(), "Forbidden", append(try.missing, try.kind.Group, try.kind.plural())...)
			if try.left != nil {
				m.awaitWaiting(stuck, "patch")
			}
			m.passThenHeal(stuck)
			m.awaitStarted(stuck)
		})
	}

	c.run(t, "a right that is taken away later strands no quota", func(m *team) {
		m.establish(revoked)
		m.settle(revoked)
		m.allow(revoked, readVerbs)
		stuck := m.apply(m.manifest(revoked, "train"))
		m.awaitState(m.t, revoked.framework(), "Forbidden", "patch", revoked.plural())
		m.passThenHeal(stuck)
		m.settle(revoked) // the job that was refused has a back-off to sit out
	})
}

// passThenHeal runs a Job past one that Usher cannot start, and then gives Usher its rights back.
func (m *team) passThenHeal(stuck object) {
	m.t.Helper()
	m.delete(m.start(m.hog("passer")))
	check(m.t, expect.Is(m.get(stuck).suspended(), true))

	m.allow(stuck.kind, allVerbs)
	m.awaitState(m.t, stuck.kind.framework(), "Available")
}

// allow leaves Usher with just those verbs on a kind, and returns once the API server goes by that.
func (m *team) allow(k kind, verbs []string) {
	m.t.Helper()
	roles := m.client.RbacV1().ClusterRoles()
	// Other cases edit the role too.
	m.eventually("the ClusterRole to be edited", func() error {
		role, err := roles.Get(m.t.Context(), "usher", metav1.GetOptions{})
		check(m.t, err)
		for i, rule := range role.Rules {
			if slices.Contains(rule.APIGroups, k.Group) {
				role.Rules[i].Resources = slices.DeleteFunc(rule.Resources, func(name string) bool { return name == k.plural() })
			}
		}
		role.Rules = slices.DeleteFunc(append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{k.Group}, Resources: []string{k.plural()}, Verbs: verbs}),
			func(rule rbacv1.PolicyRule) bool { return len(rule.Resources) == 0 || len(rule.Verbs) == 0 })
		_, err = roles.Update(m.t.Context(), role, metav1.UpdateOptions{})
		return err
	})
	m.eventually("the authorizer to know", func() error {
		review, err := m.client.AuthorizationV1().SubjectAccessReviews().Create(m.t.Context(), &authorizationv1.SubjectAccessReview{
			Spec: authorizationv1.SubjectAccessReviewSpec{
				User:               "system:serviceaccount:usher-system:usher",
				ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Group: k.Group, Resource: k.plural()},
			},
		}, metav1.CreateOptions{})
		check(m.t, err)
		return expect.Is(review.Status.Allowed, slices.Contains(verbs, "patch"))
	})
}
