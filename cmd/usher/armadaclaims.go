package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"usher.dev/usher/cmd/usher/manifest"
	"usher.dev/usher/cmd/usher/query/client"
	"usher.dev/usher/libs/armada/queues"
)

// claimSources say where `usher armada diff` finds Queue resources.
type claimSources struct {
	files                          []string
	kubeconfig, context, namespace string

	stdin  io.Reader
	stderr io.Writer
}

type claims struct {
	byName map[string][]queues.Claim
	// cluster is its ID, or empty if there is none.
	cluster string
}

// read looks in those namespaces of the cluster, or in all.
func (s claimSources) read(ctx context.Context, namespaces []string) (*claims, error) {
	c := &claims{byName: map[string][]queues.Claim{}}
	kubectl := client.Credentials{Kubeconfig: s.kubeconfig, Context: s.context}
	namespace, err := kubectl.Namespace()
	if err != nil {
		return nil, err
	}
	for _, path := range s.files {
		if err := c.readFiles(path, s.stdin, cmp.Or(s.namespace, namespace)); err != nil {
			return nil, err
		}
	}
	switch cluster, err := kubectl.ClientConfig().ClientConfig(); {
	case len(s.files) > 0 && len(c.byName) == 0:
		return nil, fmt.Errorf("the files hold no %s of %s", queues.Kind, queues.Resource.GroupVersion())
	case clientcmd.IsEmptyConfig(err) && len(s.files) > 0:
		fmt.Fprintln(s.stderr, "There is no kubeconfig, so a queue counts as Usher's if its labels name the resource's namespace.")
		return c, nil
	case clientcmd.IsEmptyConfig(err):
		return nil, errors.New("there is no kubeconfig with a current context; name one with --kubeconfig, or name files with -f")
	case err != nil:
		return nil, fmt.Errorf("the kubeconfig cannot be used: %w", err)
	default:
		return c, c.readCluster(ctx, cluster, namespaces)
	}
}

// readFiles takes a directory as kubectl does, without those inside it.
func (c *claims) readFiles(path string, stdin io.Reader, namespace string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return c.readFile(path, stdin, namespace)
	}
	for _, entry := range entries {
		if !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) {
			if err := c.readFile(filepath.Join(path, entry.Name()), stdin, namespace); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *claims) readFile(path string, stdin io.Reader, namespace string) error {
	_, objects, err := manifest.Read(path, stdin)
	if err != nil {
		return err
	}
	for _, object := range objects {
		if object.GroupVersionKind().Group != queues.Resource.Group {
			continue
		}
		q, err := queues.FromFile(object)
		if err == nil {
			q.Namespace = cmp.Or(q.Namespace, namespace)
			err = checkNamespace("metadata.namespace", q.Namespace)
		}
		if err == nil && c.find(q).Proposed != nil {
			err = fmt.Errorf("namespace %s has it twice", q.Namespace)
		}
		if err != nil {
			return fmt.Errorf("%s: %s %q: %w", manifest.Name(path), queues.Kind, object.GetName(), err)
		}
		c.find(q).Proposed = q
	}
	return nil
}

func (c *claims) readCluster(ctx context.Context, cluster *rest.Config, namespaces []string) error {
	cluster.QPS = -1
	core, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return err
	}
	objects, err := dynamic.NewForConfig(cluster)
	if err != nil {
		return err
	}
	system, err := core.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("reading the cluster's ID: %w", err)
	}
	c.cluster = string(system.UID)
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		list, err := objects.Resource(queues.Resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
		switch {
		case apierrors.IsNotFound(err) && len(c.byName) > 0:
			return nil // files can be tried before anything is installed
		case apierrors.IsNotFound(err):
			return fmt.Errorf("the cluster has no CRD %s; apply deploy/crds/armada/queues.yaml", queues.Resource.GroupResource())
		case err != nil:
			return fmt.Errorf("listing the Queue resources: %w", err)
		}
		for _, object := range list.Items {
			q, err := queues.FromCluster(&object)
			if err != nil {
				return fmt.Errorf("%s %s/%s: %w", queues.Kind, object.GetNamespace(), object.GetName(), err)
			}
			c.find(q).Current = q
		}
	}
	return nil
}

// find returns the claim of q's name and namespace, which it adds if need be. The caller fills that in.
func (c *claims) find(q *queues.Queue) *queues.Claim {
	rivals := c.byName[q.Name]
	i := slices.IndexFunc(rivals, func(claim queues.Claim) bool {
		first := cmp.Or(claim.Current, claim.Proposed)
		return first == nil || first.Namespace == q.Namespace
	})
	if i < 0 {
		i, c.byName[q.Name] = len(rivals), append(rivals, queues.Claim{})
	}
	return &c.byName[q.Name][i]
}

// namespaces guesses at --armada-namespaces: all but those that a status says are not listed.
func (c *claims) namespaces() []string {
	listed := map[string]bool{}
	for _, claim := range slices.Concat(slices.Collect(maps.Values(c.byName))...) {
		q := cmp.Or(claim.Current, claim.Proposed)
		ready := meta.FindStatusCondition(q.Status.Conditions, queues.ConditionReady)
		was, known := listed[q.Namespace]
		listed[q.Namespace] = (was || !known) && (ready == nil || ready.Reason != queues.ReasonNamespaceNotListed)
	}
	maps.DeleteFunc(listed, func(_ string, is bool) bool { return !is })
	return slices.Sorted(maps.Keys(listed))
}
