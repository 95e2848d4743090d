# Each tenant has a ClusterQueue of its own in one cohort, and they share a third.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: standard}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: usual}
value: 7
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: urgent}
value: 100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: commons}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: standard, resources: [{name: cpu, nominalQuota: 2}]}]}]
---
apiVersion: v1
kind: Namespace
metadata: {name: kiwi-ns}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: kiwi-pool}
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kiwi-ns}}
  cohortName: campus
  preemption: {reclaimWithinCohort: Any}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: standard, resources: [{name: cpu, nominalQuota: 2}]}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: kiwi-own, namespace: kiwi-ns}
spec: {clusterQueue: kiwi-pool}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: kiwi-shared, namespace: kiwi-ns}
spec: {clusterQueue: commons}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: kiwi, namespace: kiwi-ns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-tenant-viewer}
subjects: [{kind: ServiceAccount, namespace: default, name: kiwi}]
---
apiVersion: v1
kind: Namespace
metadata: {name: mango-ns}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: mango-pool}
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: mango-ns}}
  cohortName: campus
  preemption: {reclaimWithinCohort: Any}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: standard, resources: [{name: cpu, nominalQuota: 2}]}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: mango-own, namespace: mango-ns}
spec: {clusterQueue: mango-pool}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: mango-shared, namespace: mango-ns}
spec: {clusterQueue: commons}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: mango, namespace: mango-ns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-tenant-viewer}
subjects: [{kind: ServiceAccount, namespace: default, name: mango}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: leaver, namespace: kiwi-ns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-tenant-viewer}
subjects: [{kind: ServiceAccount, namespace: default, name: leaver}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: line-viewer, namespace: kiwi-ns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kueue-pending-workloads-lq-viewer-role}
subjects: [{kind: ServiceAccount, namespace: default, name: line-viewer}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: test-admin}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: usher-cluster-viewer}
subjects: [{kind: ServiceAccount, namespace: default, name: admin}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: queue-viewer}
rules: [{apiGroups: [kueue.x-k8s.io], resources: [clusterqueues], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: test-queue-viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queue-viewer}
subjects: [{kind: ServiceAccount, namespace: default, name: queue-viewer}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: armada-viewer}
rules: [{apiGroups: [core.armadaproject.io], resources: [queues], verbs: [list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: armada-viewer, namespace: kiwi-ns}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: armada-viewer}
subjects: [{kind: ServiceAccount, namespace: default, name: armada-viewer}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: test-armada-viewer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: armada-viewer}
subjects: [{kind: ServiceAccount, namespace: default, name: admin}]
