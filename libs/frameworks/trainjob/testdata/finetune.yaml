apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: finetune}
spec:
  mlPolicy: {numNodes: 2, torch: {}}
  template:
    spec:
      replicatedJobs:
        - name: dataset-initializer
          replicas: 1
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: dataset-initializer}
            spec:
              template:
                spec:
                  containers:
                    - {name: dataset-initializer, image: fetch, resources: {requests: {cpu: 500m}}}
        - name: node
          replicas: 1
          dependsOn: [{name: dataset-initializer, status: Complete}]
          template:
            metadata:
              labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}
            spec:
              parallelism: 7
              template:
                metadata:
                  labels: {team: vision}
                spec:
                  nodeSelector: {arch: amd64, disk: ssd}
                  tolerations: [{key: gpu, operator: Exists}]
                  affinity:
                    nodeAffinity:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        nodeSelectorTerms: [{matchExpressions: [{key: zone, operator: In, values: [a]}]}]
                  containers:
                    - {name: metrics, image: exporter, resources: {requests: {cpu: 100m}}}
                    - name: node
                      image: torch
                      env: [{name: EPSILON, value: "1e-300"}]
                      resources: {requests: {cpu: 2, memory: 8Gi}}
        - name: evaluate
          replicas: 3
          template:
            spec:
              parallelism: 2
              completions: 1
              template:
                spec:
                  containers:
                    - {name: node, image: torch, resources: {requests: {cpu: 1}}}
