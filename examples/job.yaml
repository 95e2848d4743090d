# Submit it with `kubectl create -f`. Its team has used little, so it passes the backlog of team-a.
apiVersion: batch/v1
kind: Job
metadata:
  generateName: hello-
  namespace: team-c
  labels:
    kueue.x-k8s.io/queue-name: training # This label is all that Usher needs.
spec:
  template:
    metadata:
      annotations:
        usher.dev/run-for: 10s # Simulated nodes run nothing; they finish the pod after this long.
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sleep, "10"]
          resources:
            limits:
              cpu: 2
              memory: 8Gi
              nvidia.com/gpu: 1
