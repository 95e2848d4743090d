package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/libs/config"
	"usher.dev/usher/libs/rights"
)

// ServiceAccount is the identity that Usher has in a cluster. Its methods are not for concurrent use, Username apart.
type ServiceAccount struct {
	namespace string
	cluster   *rest.Config
	admin     kubernetes.Interface

	// Set by WriteKubeconfig.
	tokenFile string
	renewAt   time.Time
}

// Account creates the namespace and the ServiceAccount "usher" in it, and waits until that has the rights
// that Usher needs with those settings.
func Account(ctx context.Context, cluster *rest.Config, namespace string, settings config.Config) (*ServiceAccount, error) {
	admin, err := kubernetes.NewForConfig(unthrottled(cluster))
	if err != nil {
		return nil, fmt.Errorf("installing the ServiceAccount: %w", err)
	}
	account := &ServiceAccount{namespace: namespace, cluster: cluster, admin: admin}
	labels := map[string]string{managedByLabel: name}

	// The namespace gets no label, as it may be someone else's.
	if _, err := admin.CoreV1().Namespaces().Apply(ctx, corev1apply.Namespace(namespace), applyOptions); err != nil {
		return nil, fmt.Errorf("installing namespace %q: %w", namespace, err)
	}
	if _, err := admin.CoreV1().ServiceAccounts(namespace).Apply(ctx, corev1apply.ServiceAccount(name, namespace).WithLabels(labels), applyOptions); err != nil {
		return nil, fmt.Errorf("installing ServiceAccount %s/%s: %w", namespace, name, err)
	}
	if _, err := admin.RbacV1().ClusterRoles().Apply(ctx, rbacv1apply.ClusterRole(name).WithLabels(labels).WithRules(allRights(settings)...), applyOptions); err != nil {
		return nil, fmt.Errorf("installing ClusterRole %s: %w", name, err)
	}
	subject := rbacv1apply.Subject().WithKind(rbacv1.ServiceAccountKind).WithNamespace(namespace).WithName(name)
	reader := rbacv1apply.RoleBinding(name, metav1.NamespaceSystem).WithLabels(labels).WithSubjects(subject).
		WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("Role").WithName(rights.FrontProxyReader))
	if _, err := admin.RbacV1().RoleBindings(metav1.NamespaceSystem).Apply(ctx, reader, applyOptions); err != nil {
		return nil, fmt.Errorf("installing RoleBinding %s/%s: %w", metav1.NamespaceSystem, name, err)
	}
	binding := rbacv1apply.ClusterRoleBinding(name).WithLabels(labels).
		WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup(rbacv1.GroupName).WithKind("ClusterRole").WithName(name)).WithSubjects(subject)
	if _, err := admin.RbacV1().ClusterRoleBindings().Apply(ctx, binding, applyOptions); err != nil {
		return nil, fmt.Errorf("installing ClusterRoleBinding %s: %w", name, err)
	}
	if err := eventually(ctx, account.authorized); err != nil {
		return nil, fmt.Errorf("waiting for the rights of %s: %w", account.Username(), err)
	}
	return account, nil
}

// Username is the name by which the API server knows the account.
func (a *ServiceAccount) Username() string {
	return "system:serviceaccount:" + a.namespace + ":" + name
}

// allRights are those of the four services together.
func allRights(settings config.Config) (rules []*rbacv1apply.PolicyRuleApplyConfiguration) {
	for _, rule := range slices.Concat(rights.Ingest(&settings), rights.Visibility(), rights.QueueSync(&settings)) {
		rules = append(rules, allow(rule.Verbs, rule.APIGroups[0], rule.Resources...).WithResourceNames(rule.ResourceNames...))
	}
	return rules
}

// authorized succeeds once the authorizer, which works from a cache, has seen the role and its binding.
func (a *ServiceAccount) authorized(ctx context.Context) error {
	review, err := a.admin.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               a.Username(),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "watch", Group: kueue.SchemeGroupVersion.Group, Resource: "workloads"},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	if !review.Status.Allowed {
		return errors.New("it may not watch Workloads; is RBAC among the API server's authorization modes?")
	}
	return nil
}
