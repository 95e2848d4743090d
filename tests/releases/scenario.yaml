# What a release is given to store, one step after another.
apiVersion: v1
kind: Namespace
metadata: {name: team-a, labels: {step: queues}}
---
apiVersion: v1
kind: Namespace
metadata: {name: team-b, labels: {step: queues}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: standard, labels: {step: queues}}
spec: {tolerations: [{key: batch, operator: Exists}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata: {name: high, labels: {step: queues}}
value: 100
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata: {name: lab, labels: {step: queues}}
spec: {}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: research, labels: {step: queues}}
spec:
  cohortName: lab
  namespaceSelector: {}
  admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors: [{name: standard, resources: [{name: cpu, nominalQuota: 2}, {name: memory, nominalQuota: 8Gi}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: production, labels: {step: queues}}
spec:
  cohortName: lab
  namespaceSelector: {}
  admissionScope: {admissionMode: UsageBasedAdmissionFairSharing}
  preemption: {reclaimWithinCohort: Any}
  resourceGroups:
  - coveredResources: [cpu, memory]
    flavors: [{name: standard, resources: [{name: cpu, nominalQuota: 2}, {name: memory, nominalQuota: 8Gi}]}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: team-a, labels: {step: queues}}
spec: {clusterQueue: research}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: main, namespace: team-b, labels: {step: queues}}
spec: {clusterQueue: production, fairSharing: {weight: 2}}
---
apiVersion: core.armadaproject.io/v1alpha1
kind: Queue
metadata: {name: research, namespace: team-a, labels: {step: queues}}
spec: {priorityFactor: 2, permissions: [{subjects: [{kind: Group, name: research}], verbs: [submit]}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: short, namespace: team-a, labels: {step: queues, kueue.x-k8s.io/queue-name: main}}
spec:
  template:
    metadata: {annotations: {usher.dev/run-for: 2s}}
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 1, memory: 1Gi}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: borrower, namespace: team-a, labels: {step: borrow, kueue.x-k8s.io/queue-name: main}}
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 4, memory: 1Gi}}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: owner, namespace: team-b, labels: {step: reclaim, kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/priority-class: high, kueue.x-k8s.io/max-exec-time-seconds: "3600"}}
spec:
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 0
      containers: [{name: main, image: busybox, resources: {requests: {cpu: 1, memory: 1Gi}}}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: alone, namespace: team-b, labels: {step: alone}}
spec:
  queueName: main
  podSets:
  - name: main
    count: 2
    template: {spec: {restartPolicy: Never, containers: [{name: main, image: busybox, resources: {requests: {cpu: 250m}}}]}}
