apiVersion: ray.io/v1
kind: RayService
spec:
  serveConfigV2: "applications: []"
  rayClusterConfig:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray-head, image: worker, resources: {requests: {cpu: "1"}}}]
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        template:
          metadata: {labels: {project: apollo}}
          spec:
            nodeSelector: {example.com/disk: ssd}
            tolerations: [{key: own, operator: Exists}]
            containers: [{name: ray-worker, image: worker, resources: {requests: {cpu: "1"}}}]
