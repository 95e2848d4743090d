# One job of each built-in kind, as its owner would submit it.
JobSet:
  spec:
    suspend: true
    replicatedJobs:
      - name: driver
        template:
          spec:
            template: &pod
              metadata: {labels: {app: train}, creationTimestamp: null}
              spec:
                restartPolicy: Never
                containers:
                  - name: main
                    image: example.com/train:1
                    env: [{name: EPSILON, value: "1e-999"}]
                    resources: {requests: {cpu: 2, memory: 4Gi}, limits: {example.com/gpu: 1}}
      - {name: workers, replicas: 3, template: {spec: {parallelism: 4, completions: 2, template: *pod}}}
MPIJob:
  spec:
    slotsPerWorker: 1
    runPolicy: {suspend: true, cleanPodPolicy: Running}
    mpiReplicaSpecs: {Worker: {replicas: 4, template: *pod}, Launcher: {template: *pod}}
PyTorchJob:
  spec:
    runPolicy: {suspend: true}
    pytorchReplicaSpecs: &roles {Master: {replicas: 1, template: *pod}, Worker: {replicas: 2, template: *pod}}
TFJob:
  spec:
    runPolicy: {suspend: true}
    tfReplicaSpecs: {Worker: {replicas: 4, template: *pod}, PS: {replicas: 2, template: *pod}, Chief: {template: *pod}}
XGBoostJob:
  spec: {runPolicy: {suspend: true}, xgbReplicaSpecs: *roles}
PaddleJob:
  spec: {runPolicy: {suspend: true}, paddleReplicaSpecs: *roles}
JAXJob:
  spec: {runPolicy: {suspend: true}, jaxReplicaSpecs: {Worker: {replicas: 2, template: *pod}}}
TrainJob:
  spec: {suspend: true, runtimeRef: {name: torch}, trainer: {numNodes: 2}}
RayCluster:
  spec: &cluster
    suspend: true
    headGroupSpec: {rayStartParams: {}, template: *pod}
    workerGroupSpecs:
      - {groupName: GPUs, replicas: 2, minReplicas: 1, maxReplicas: 5, template: *pod}
RayJob:
  spec: {suspend: true, entrypoint: python train.py, shutdownAfterJobFinishes: true, rayClusterSpec: *cluster}
RayService:
  spec: {serveConfigV2: "applications: []", rayClusterConfig: *cluster}
