package kueueapi

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// discovery returns, by path, the documents from which the API server makes its own.
func discovery() map[string]any {
	typed := func(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }
	// The queues have no verbs, or the namespace controller and the garbage collector would try to list them.
	resources := []metav1.APIResource{
		{Name: "clusterqueues", SingularName: "clusterqueue", Kind: "ClusterQueue", Verbs: metav1.Verbs{}},
		{Name: "clusterqueues/pendingworkloads", Kind: summaryKind, Verbs: metav1.Verbs{"get"}},
		{Name: "localqueues", SingularName: "localqueue", Kind: "LocalQueue", Namespaced: true, Verbs: metav1.Verbs{}},
		{Name: "localqueues/pendingworkloads", Kind: summaryKind, Namespaced: true, Verbs: metav1.Verbs{"get"}},
	}
	documents, group := map[string]any{}, metav1.APIGroup{Name: versions[0].Group}
	for _, version := range versions {
		group.Versions = append(group.Versions, metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version})
		documents["/apis/"+version.String()] = metav1.APIResourceList{TypeMeta: typed("APIResourceList"), GroupVersion: version.String(), APIResources: resources}
	}
	group.PreferredVersion = group.Versions[0]
	documents["/apis"] = metav1.APIGroupList{TypeMeta: typed("APIGroupList"), Groups: []metav1.APIGroup{group}}
	group.TypeMeta = typed("APIGroup")
	documents["/apis/"+group.Name] = group
	return documents
}
