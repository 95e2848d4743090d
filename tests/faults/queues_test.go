package faults

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"usher.dev/usher/tests/rig"
)

const localQueue = "main"

// pool is a ClusterQueue and the teams that share it. A team is a namespace with one LocalQueue.
type pool struct {
	name  string
	cpus  int64
	teams []string
}

var (
	// The load keeps these full.
	busyPools = []pool{{"east", 7, []string{"east-a", "east-b"}}, {"west", 7, []string{"west-a", "west-b"}}}
	// This one always has room, so a Job in it waits for nothing but Usher.
	probePool = pool{"probes", 100, []string{"probes"}}
	// This one is for a fault's own Jobs, and is empty between faults.
	sparePool = pool{"spare", 3, []string{"spare"}}

	pools = append([]pool{probePool, sparePool}, busyPools...)
)

func (d *deployment) createQueues() {
	d.t.Helper()
	const flavor = "default"
	create(d, d.client.Flavors().Create, &kueue.ResourceFlavor{
		ObjectMeta: metav1.ObjectMeta{Name: flavor},
		Spec:       kueue.ResourceFlavorSpec{NodeLabels: map[string]string{corev1.LabelOSStable: "linux"}},
	})
	for _, p := range pools {
		quota := kueue.FlavorQuotas{Name: flavor, Resources: []kueue.ResourceQuota{{Name: "cpu", NominalQuota: *resource.NewQuantity(p.cpus, "")}}}
		create(d, d.client.ClusterQueues().Create, &kueue.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: p.name}, Spec: kueue.ClusterQueueSpec{
			NamespaceSelector: &metav1.LabelSelector{},
			AdmissionScope:    &kueue.AdmissionScope{AdmissionMode: kueue.UsageBasedAdmissionFairSharing},
			ResourceGroups:    []kueue.ResourceGroup{{CoveredResources: []corev1.ResourceName{"cpu"}, Flavors: []kueue.FlavorQuotas{quota}}},
		}})
		for _, team := range p.teams {
			create(d, d.client.CoreV1().Namespaces().Create, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: team}})
			create(d, d.client.LocalQueues(team).Create, &kueue.LocalQueue{
				ObjectMeta: metav1.ObjectMeta{Name: localQueue}, Spec: kueue.LocalQueueSpec{ClusterQueue: kueue.ClusterQueueReference(p.name)},
			})
		}
	}
}

// create keeps trying, since the webhooks fail closed and the API server may be calling one that has gone.
func create[T metav1.Object](d *deployment, post func(context.Context, T, metav1.CreateOptions) (T, error), object T) {
	d.t.Helper()
	rig.Eventually(d.t, "the API server to accept "+object.GetName(), func() error {
		if _, err := post(d.t.Context(), object, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}
