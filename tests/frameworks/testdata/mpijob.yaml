apiVersion: kubeflow.org/v2beta1
kind: MPIJob
spec:
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers: [{name: mpi, image: worker, resources: {requests: {cpu: "1"}}}]
    Worker:
      replicas: 3
      template:
        metadata: {labels: {project: apollo}}
        spec:
          nodeSelector: {example.com/disk: ssd}
          tolerations: [{key: own, operator: Exists}]
          containers: [{name: mpi, image: worker, resources: {requests: {cpu: "1"}}}]
