package doctor

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"usher.dev/usher/libs/kube"
	"usher.dev/usher/libs/rights"
)

// reviewsAtOnce bounds the requests for one account, which has about a hundred rights.
const reviewsAtOnce = 8

// right is one verb on one resource.
type right = authorizationv1.ResourceAttributes

// account is a ServiceAccount of Usher's.
type account struct {
	name  string
	needs []right
	// spared are the rights that it needs only to take over.
	spared []right
}

// devAccount is the one that `usher dev` gives to every service.
const devAccount = "usher"

func (c *cluster) expectedAccounts(ctx context.Context) []account {
	ingest := account{name: "usher-ingest", needs: rightsIn(rights.Ingest(c.settings))}
	visibility := account{name: "usher-visibility", needs: rightsIn(rights.Visibility())}
	sync := account{name: "usher-queue-sync", needs: rightsIn(rights.QueueSync(c.settings))}
	if c.observe {
		writes := slices.DeleteFunc(sync.needs, func(r right) bool { return slices.Contains([]string{"get", "list", "watch"}, r.Verb) })
		return []account{{ingest.name, ingest.needs, writes}, {visibility.name, visibility.needs, writes},
			{devAccount, slices.Concat(ingest.needs, visibility.needs), writes}}
	}
	if backend, _ := c.backendOf(ctx, "v1beta2"); backend.Name == visibilityService {
		visibility.needs = append(visibility.needs, right{Verb: "get", Namespace: metav1.NamespaceSystem, Resource: "configmaps", Name: kube.FrontProxySettings})
	}
	return []account{ingest, visibility, sync, {name: devAccount, needs: slices.Concat(ingest.needs, visibility.needs, sync.needs)}}
}

func rightsIn(rules []rbacv1.PolicyRule) (all []right) {
	for _, rule := range rules {
		names := rule.ResourceNames
		if len(names) == 0 {
			names = []string{""}
		}
		for _, path := range rule.Resources {
			resource, subresource, _ := strings.Cut(path, "/")
			for _, name := range names {
				for _, verb := range rule.Verbs {
					all = append(all, right{Verb: verb, Group: rule.APIGroups[0], Resource: resource, Subresource: subresource, Name: name})
				}
			}
		}
	}
	return all
}

func describeRight(r right) string {
	text := r.Verb + " " + strings.TrimSuffix(r.Resource+"."+r.Group, ".")
	if r.Subresource != "" {
		text += "/" + r.Subresource
	}
	if r.Name != "" {
		text += " named " + r.Name
	}
	if r.Namespace != "" {
		text += " in " + r.Namespace
	}
	return text
}

func (c *cluster) username(a account) string {
	return "system:serviceaccount:" + c.settings.Namespace + ":" + a.name
}

// findAccounts also works as one of them, which may ask about nobody else.
func (c *cluster) findAccounts(ctx context.Context) {
	if self, err := c.client.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{}); err == nil {
		c.caller = self.Status.UserInfo.Username
	}
	for _, a := range c.expectedAccounts(ctx) {
		switch _, err := c.client.CoreV1().ServiceAccounts(c.settings.Namespace).Get(ctx, a.name, metav1.GetOptions{}); {
		case err == nil || c.caller == c.username(a):
			c.accounts = append(c.accounts, a)
		case !apierrors.IsNotFound(err):
			c.accountsErr = err
		case a.name != devAccount:
			c.absent = append(c.absent, a.name)
		}
	}
}

func (c *cluster) notInstalled() bool { return len(c.accounts) == 0 && c.accountsErr == nil }

func (c *cluster) checkRights(ctx context.Context) []finding {
	const t topic = "rights"
	if c.notInstalled() {
		return t.says(unknown, "Usher is not installed: namespace %s has none of its ServiceAccounts", c.settings.Namespace).
			fix("Run this again once it is, or name its --namespace").only()
	}
	var checks []check
	for _, a := range c.accounts {
		checks = append(checks, func(ctx context.Context) []finding { return c.checkAccount(ctx, a).only() })
	}
	found := together(ctx, checks...)
	switch {
	case slices.ContainsFunc(c.accounts, func(a account) bool { return a.name == devAccount }):
	case c.accountsErr != nil:
		found = append(found, t.cannotTell(c.accountsErr))
	case len(c.absent) > 0:
		found = append(found, t.says(problem, "Some of Usher's ServiceAccounts are missing").naming(c.absent...).
			fix("Install Usher again, or give --observe if it only observes"))
	}
	return found
}

func (c *cluster) checkAccount(ctx context.Context, a account) finding {
	const t topic = "rights"
	lacking, err := c.review(ctx, a, a.needs, false)
	if err != nil {
		return t.cannotTell(err)
	} else if len(lacking) > 0 {
		return t.says(problem, "ServiceAccount %s lacks some", a.name).naming(lacking...).
			fix("Install Usher again with this Configuration and mode, or add them to its role")
	}
	excess, err := c.review(ctx, a, a.spared, true)
	if err != nil {
		return t.cannotTell(err)
	} else if len(excess) > 0 {
		return t.says(warning, "ServiceAccount %s may write, though Usher is only to observe", a.name).naming(excess...).fix("Take those out of its roles")
	}
	return t.says(ok, "ServiceAccount %s has all that it needs", a.name)
}

// review describes the rights that the account has, or those that it lacks.
func (c *cluster) review(ctx context.Context, a account, asked []right, held bool) ([]string, error) {
	described := make([]string, len(asked))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewsAtOnce)
	for i, r := range asked {
		group.Go(func() error {
			allowed, err := c.allowed(ctx, a, &r)
			if allowed == held {
				described[i] = describeRight(r)
			}
			return err
		})
	}
	err := group.Wait()
	slices.Sort(described)
	return slices.DeleteFunc(slices.Compact(described), func(text string) bool { return text == "" }), err
}

func (c *cluster) allowed(ctx context.Context, a account, r *right) (bool, error) {
	api := c.client.AuthorizationV1()
	if c.caller == c.username(a) {
		review, err := api.SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
			Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: r},
		}, metav1.CreateOptions{})
		return err == nil && review.Status.Allowed, err
	}
	review, err := api.SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User: c.username(a), ResourceAttributes: r,
		Groups: []string{"system:authenticated", "system:serviceaccounts", "system:serviceaccounts:" + c.settings.Namespace},
	}}, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}
