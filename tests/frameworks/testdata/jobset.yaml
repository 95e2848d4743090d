apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          template:
            spec:
              restartPolicy: Never
              containers: [{name: main, image: worker, resources: {requests: {cpu: "1"}}}]
    - name: workers
      replicas: 3
      template:
        spec:
          parallelism: 5
          completions: 2
          template:
            metadata: {labels: {project: apollo}}
            spec:
              restartPolicy: Never
              nodeSelector: {example.com/disk: ssd}
              tolerations: [{key: own, operator: Exists}]
              containers: [{name: main, image: worker, resources: {requests: {cpu: "1"}}}]
