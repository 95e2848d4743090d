# A pod group and a StatefulSet, for the queues in queues.yaml.
apiVersion: v1
kind: Pod
metadata:
  name: driver
  namespace: team-c
  labels: {kueue.x-k8s.io/queue-name: training, kueue.x-k8s.io/pod-group-name: etl}
  annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}
spec:
  restartPolicy: Never
  containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 500m}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: executor
  namespace: team-c
  labels: {kueue.x-k8s.io/queue-name: training, kueue.x-k8s.io/pod-group-name: etl}
  annotations: {kueue.x-k8s.io/pod-group-total-count: "2"}
spec:
  restartPolicy: Never
  containers: [{name: main, image: busybox, command: [sleep, "600"], resources: {requests: {cpu: 2}}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
  namespace: team-c
  labels: {kueue.x-k8s.io/queue-name: training}
spec:
  replicas: 2
  selector: {matchLabels: {app: cache}}
  template:
    metadata: {labels: {app: cache}}
    spec:
      containers: [{name: main, image: busybox, command: [sleep, infinity], resources: {requests: {cpu: 500m}}}]
