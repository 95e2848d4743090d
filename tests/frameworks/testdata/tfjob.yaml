apiVersion: kubeflow.org/v1
kind: TFJob
spec:
  tfReplicaSpecs:
    Chief:
      replicas: 1
      template:
        spec:
          containers: [{name: tensorflow, image: worker, resources: {requests: {cpu: "1"}}}]
    PS:
      template:
        spec:
          containers: [{name: tensorflow, image: worker, resources: {requests: {cpu: "1"}}}]
    Worker:
      replicas: 3
      template:
        metadata: {labels: {project: apollo}}
        spec:
          nodeSelector: {example.com/disk: ssd}
          tolerations: [{key: own, operator: Exists}]
          containers: [{name: tensorflow, image: worker, resources: {requests: {cpu: "1"}}}]
