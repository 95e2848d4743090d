apiVersion: ray.io/v1
kind: RayCluster
spec:
  headGroupSpec:
    template:
      spec:
        containers: [{name: ray-head, image: worker, resources: {requests: {cpu: "1"}}}]
  workerGroupSpecs:
    - groupName: small
      replicas: 3
      template:
        metadata: {labels: {project: apollo}}
        spec:
          nodeSelector: {example.com/disk: ssd}
          tolerations: [{key: own, operator: Exists}]
          containers: [{name: ray-worker, image: worker, resources: {requests: {cpu: "1"}}}]
    - groupName: large
      replicas: 1
      numOfHosts: 2
      template:
        spec:
          containers: [{name: ray-worker, image: worker, resources: {requests: {cpu: "1"}}}]
