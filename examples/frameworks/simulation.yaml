apiVersion: example.com/v1
kind: Simulation
metadata:
  name: storm
  namespace: team-c
  labels:
    kueue.x-k8s.io/queue-name: training
spec:
  coordinator:
    spec:
      containers:
        - name: main
          image: example.com/coordinator
          resources:
            requests: {cpu: 500m, memory: 1Gi}
  stages:
    - name: solve
      workers: 2
      template:
        spec:
          containers:
            - name: main
              image: example.com/solver
              resources:
                limits: {cpu: 2, memory: 4Gi, nvidia.com/gpu: 1}
