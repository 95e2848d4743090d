# A lab shares 16 GPUs. Production is sure of 8, and takes them back at once when it needs
# them. Two research groups borrow the rest: whichever has used less lately goes first.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: new-gpus
  annotations:
    usher.dev/price: "3"
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: lab
  annotations:
    usher.dev/fair-sharing: usage
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Cohort
metadata:
  name: research
spec:
  parentName: lab
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: new-gpus
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 8}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: production
  annotations:
    usher.dev/min-runtime: 10m
spec:
  cohortName: lab
  namespaceSelector: {}
  preemption:
    withinClusterQueue: LowerPriority
    reclaimWithinCohort: Any
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: new-gpus
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 8, borrowingLimit: 0}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: speech
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: new-gpus
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 0}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: vision
  annotations:
    usher.dev/reserve-after: 30m # its jobs are large
spec:
  cohortName: research
  namespaceSelector: {}
  resourceGroups:
    - coveredResources: [nvidia.com/gpu]
      flavors:
        - name: new-gpus
          resources:
            - {name: nvidia.com/gpu, nominalQuota: 0}
---
apiVersion: v1
kind: Namespace
metadata:
  name: lab
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: production, namespace: lab}
spec: {clusterQueue: production}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: speech, namespace: lab}
spec: {clusterQueue: speech}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata: {name: vision, namespace: lab}
spec: {clusterQueue: vision}
