apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
spec:
  runtimeRef: {name: torch}
  trainer: {numNodes: 7, resourcesPerNode: {requests: {cpu: "1"}}}
  runtimePatches:
    - manager: example.com/user
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      spec:
                        nodeSelector: {example.com/disk: ssd}
