package install

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

var read = []string{"get", "list", "watch"}

func allow(verbs []string, group string, resources ...string) *rbacv1apply.PolicyRuleApplyConfiguration {
	return rbacv1apply.PolicyRule().WithVerbs(verbs...).WithAPIGroups(group).WithResources(resources...)
}

// ViewerRoles installs the ClusterRoles that let users see the queues. It binds none, and leaves alone
// one of the same name that is someone else's, such as Kueue's.
func ViewerRoles(ctx context.Context, cluster *rest.Config) error {
	admin, err := kubernetes.NewForConfig(unthrottled(cluster))
	if err != nil {
		return fmt.Errorf("installing the users' ClusterRoles: %w", err)
	}
	roles := admin.RbacV1().ClusterRoles()
	for _, role := range viewerRoles() {
		existing, err := roles.Get(ctx, *role.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && existing.Labels[managedByLabel] == name {
			_, err = roles.Apply(ctx, role.WithLabels(map[string]string{managedByLabel: name}), applyOptions)
		}
		if err != nil {
			return fmt.Errorf("installing ClusterRole %s: %w", *role.Name, err)
		}
	}
	return nil
}

func viewerRoles() []*rbacv1apply.ClusterRoleApplyConfiguration {
	queues := kueue.SchemeGroupVersion.Group
	clusterLines, localLines := allow(read, visibilityGroup, "clusterqueues/pendingworkloads"), allow(read, visibilityGroup, "localqueues/pendingworkloads")
	armadaQueues := allow(read, armada.Group, armada.Resource)
	// As Kueue's do, these two add themselves to Kubernetes's roles for users, and to Kueue's.
	aggregated := map[string]string{
		rbacv1.GroupName + "/aggregate-to-view": "true", rbacv1.GroupName + "/aggregate-to-edit": "true", rbacv1.GroupName + "/aggregate-to-admin": "true",
		"rbac.kueue.x-k8s.io/batch-admin": "true",
	}
	return []*rbacv1apply.ClusterRoleApplyConfiguration{
		rbacv1apply.ClusterRole("kueue-pending-workloads-cq-viewer-role").WithLabels(aggregated).WithRules(clusterLines),
		rbacv1apply.ClusterRole("kueue-pending-workloads-lq-viewer-role").WithLabels(aggregated).WithRules(localLines).
			WithLabels(map[string]string{"rbac.kueue.x-k8s.io/batch-user": "true"}),
		rbacv1apply.ClusterRole("usher-tenant-viewer").WithRules(allow(read, queues, "localqueues", "workloads"), localLines, armadaQueues),
		rbacv1apply.ClusterRole("usher-cluster-viewer").WithRules(
			allow(read, queues, "clusterqueues", "cohorts", "localqueues", "resourceflavors", "workloads"), clusterLines, localLines, armadaQueues),
	}
}
