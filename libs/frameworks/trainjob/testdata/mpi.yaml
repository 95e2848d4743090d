apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: mpi}
spec:
  mlPolicy: {numNodes: 1, mpi: {runLauncherAsNode: true}}
  template:
    spec:
      replicatedJobs:
        - name: launcher
          replicas: 1
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              template:
                spec:
                  containers:
                    - {name: node, image: openmpi, resources: {requests: {cpu: 1}}}
        - name: node
          template:
            spec:
              template:
                spec:
                  containers:
                    - {name: node, image: openmpi, resources: {requests: {cpu: 2}}}
