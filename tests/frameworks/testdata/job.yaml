apiVersion: batch/v1
kind: Job
spec:
  parallelism: 2
  template:
    metadata: {labels: {project: apollo}}
    spec:
      restartPolicy: Never
      nodeSelector: {example.com/disk: ssd}
      tolerations: [{key: own, operator: Exists}]
      containers: [{name: main, image: worker, resources: {requests: {cpu: "1"}}}]
