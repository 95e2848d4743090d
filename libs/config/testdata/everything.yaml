# Every key of Kueue v0.19's Configuration.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration

namespace: batch-system
manageJobsWithoutQueueName: true
managedJobsNamespaceSelector:
  matchLabels: {tier: batch}
  matchExpressions:
    - {key: team, operator: NotIn, values: [infra]}
clientConnection: {qps: 50.5, burst: 100}
integrations:
  frameworks: [batch/job, pod]
  definitions: []
  controllers: {}
  externalFrameworks: [Sweep.v1.example.com]
  labelKeysToCopy: [team, example.com/project]
admissionFairSharing:
  usageHalfLifeTime: 36h
  usageSamplingInterval: 30s
  resourceWeights: {cpu: 0.5, memory: 1e-10, ephemeral-storage: 0, example.com/gpu: 40}

webhook: {host: 0.0.0.0, port: 9443, certDir: /certs}
internalCertManagement: {enable: false, webhookServiceName: hooks, webhookSecretName: hooks}
tls: {minVersion: VersionTLS12, cipherSuites: [TLS_AES_128_GCM_SHA256], curvePreferences: [29]}
health: {healthProbeBindAddress: ":8081", readinessEndpointName: ready, livenessEndpointName: live}
metrics:
  bindAddress: :8443
  enableClusterQueueResources: true
  localQueueMetrics: {enable: true, localQueueSelector: {matchLabels: {watched: "true"}}}
  customLabels:
    - {name: team, sourceLabelKey: team, sourceKind: Workload, trackedValues: [vision]}
    - {name: owner, sourceAnnotationKey: owner}
pprofBindAddress: :8083
visibilityServer: {bindAddress: 0.0.0.0, bindPort: 8082}
leaderElection:
  leaderElect: true
  leaseDuration: 15s
  renewDeadline: 10s
  retryPeriod: 2s
  resourceLock: leases
  resourceName: leader
  resourceNamespace: batch-system
controller: {groupKindConcurrency: {Job.batch: 5}, cacheSyncTimeout: 120000000000}
featureGates: {PartialAdmission: false}
waitForPodsReady:
  timeout: 10m
  recoveryTimeout: 0s
  blockAdmission: true
  requeuingStrategy: {timestamp: Creation, backoffLimitCount: null, backoffBaseSeconds: 10, backoffMaxSeconds: 600}
fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]}
objectRetentionPolicies: {workloads: {afterFinished: 1h, afterDeactivatedByKueue: 24h}}
resources:
  quotaCheckStrategy: BlockUndeclared
  excludeResourcePrefixes: [example.org/]
  transformations:
    - {input: example.com/slice, strategy: Replace, multiplyBy: example.com/gpu, outputs: {example.com/vram: 5Gi}}
  deviceClassMappings:
    - name: example.com/gpu
      deviceClassNames: [gpu.example.com]
      sources:
        - counter: {name: vram, driver: gpu.example.com, deviceSelector: {cel: {expression: "true"}}}
        - capacity: {name: vram, driver: gpu.example.com, deviceSelector: {cel: {expression: "true"}}}
multiKueue:
  gcInterval: 1m
  origin: hub
  workerLostTimeout: 15m
  dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-incremental
  incrementalDispatcherConfig: {stepSize: 2}
  externalFrameworks: [{name: Sweep.v1.example.com}]
  clusterProfile:
    accessProviders: &providers
      - name: cloud
        execConfig:
          apiVersion: client.authentication.k8s.io/v1
          command: login
          args: [--quiet]
          env: [{name: REGION, value: north}]
          installHint: ask the platform team
          provideClusterInfo: true
          interactiveMode: Never
    credentialsProviders: *providers
