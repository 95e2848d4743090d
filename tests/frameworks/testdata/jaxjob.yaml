apiVersion: kubeflow.org/v1
kind: JAXJob
spec:
  jaxReplicaSpecs:
    Worker:
      replicas: 3
      template:
        metadata: {labels: {project: apollo}}
        spec:
          nodeSelector: {example.com/disk: ssd}
          tolerations: [{key: own, operator: Exists}]
          containers: [{name: jax, image: worker, resources: {requests: {cpu: "1"}}}]
