# How kwok plays the kubelet. A stage acts on each object that its selector matches.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-boots}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - jq: {key: .status.phase, operator: NotIn, values: [Running]}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          phase: Running
          nodeInfo: {kubeletVersion: simulated}
          conditions:
            - {type: Ready, status: "True", reason: Simulated, lastTransitionTime: {{ Now | Quote }} }
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-starts}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .status.phase, operator: In, values: [Pending]}
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          phase: Running
          startTime: {{ Now | Quote }}
          conditions:
            - {type: Ready, status: "True", lastTransitionTime: {{ Now | Quote }} }
          containerStatuses:
          {{ range .spec.containers }}
            - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: true, state: {running: {startedAt: {{ Now | Quote }} }}}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-succeeds}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .status.phase, operator: In, values: [Running]}
      - jq: {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - jq: {key: '.metadata.annotations["usher.dev/run-for"]', operator: Exists}
  delay:
    durationFrom:
      jq: {expression: '.metadata.annotations["usher.dev/run-for"]'}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          phase: Succeeded
          conditions:
            - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: {{ Now | Quote }} }
          containerStatuses:
          {{ range .spec.containers }}
            - {name: {{ Quote .name }}, image: {{ Quote .image }}, state: {terminated: {exitCode: 0, reason: Completed, finishedAt: {{ Now | Quote }} }}}
          {{ end }}
---
# A deleted pod takes a moment to die, as a real one does, and holds its resources meanwhile.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-terminates}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .status.phase, operator: In, values: [Pending, Running]}
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
  delay: {durationMilliseconds: 1000}
  steps:
    - patch:
        subresource: status
        root: status
        template: |
          phase: Failed
          conditions:
            - {type: Ready, status: "False", reason: PodFailed, lastTransitionTime: {{ Now | Quote }} }
          containerStatuses:
          {{ range .spec.containers }}
            - {name: {{ Quote .name }}, image: {{ Quote .image }}, state: {terminated: {exitCode: 143, reason: Error, finishedAt: {{ Now | Quote }} }}}
          {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-goes}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - jq: {key: .status.phase, operator: In, values: [Succeeded, Failed]}
      - jq: {key: .metadata.deletionTimestamp, operator: Exists}
  steps:
    - delete: true
