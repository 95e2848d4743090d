# It ends before step 14 of the recording, which hangs on Kueue's timing; see docs/kueue-compatibility.md.
about: Fair-sharing preemption between weighted ClusterQueues.
flavors:
  ~reserved: {}
clusterQueues:
  ~a: {namespaceSelector: {}, queueingStrategy: StrictFIFO, resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: ~reserved, resources: [{name: cpu, nominalQuota: '5'}, {name: memory, nominalQuota: 4Gi}]}]}], cohortName: ~org, preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: LowerPriority}, fairSharing: {weight: '3'}}
  ~b: {namespaceSelector: {}, queueingStrategy: BestEffortFIFO, resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: ~reserved, resources: [{name: cpu, nominalQuota: '1', borrowingLimit: '1'}, {name: memory, nominalQuota: 1Gi, lendingLimit: 1Gi}]}]}], cohortName: ~org, preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}, fairSharing: {weight: '1'}}
  ~c: {namespaceSelector: {}, queueingStrategy: BestEffortFIFO, resourceGroups: [{coveredResources: [cpu, memory], flavors: [{name: ~reserved, resources: [{name: cpu, nominalQuota: '6', borrowingLimit: '1'}, {name: memory, nominalQuota: 4Gi}]}]}], cohortName: ~org, preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: LowerPriority}, fairSharing: {weight: '1'}}
localQueues:
  a: {clusterQueue: ~a}
  b: {clusterQueue: ~b}
  c: {clusterQueue: ~c}
steps:
- submit: {name: j1, queue: a, priority: 20, pods: 1, requests: {cpu: '1', memory: 1Gi}}
  running: {j1: reserved}
- submit: {name: j2, queue: c, priority: 20, pods: 1, requests: {cpu: '1', memory: 1Gi}}
  running: {j1: reserved, j2: reserved}
- submit: {name: j3, queue: a, priority: 0, pods: 1, requests: {cpu: '1', memory: 2Gi}}
  running: {j1: reserved, j2: reserved, j3: reserved}
- submit: {name: j4, queue: a, priority: 30, pods: 1, requests: {cpu: '1', memory: 2Gi}}
  running: {j1: reserved, j2: reserved, j3: reserved, j4: reserved}
- submit: {name: j5, queue: c, priority: 0, pods: 2, requests: {cpu: '2', memory: 1Gi}}
  running: {j1: reserved, j2: reserved, j3: reserved, j4: reserved, j5: reserved}
- submit: {name: j6, queue: a, priority: 30, pods: 2, requests: {cpu: '2', memory: 2Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
- submit: {name: j7, queue: c, priority: 30, pods: 1, requests: {cpu: '1', memory: 4Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
- submit: {name: j8, queue: b, priority: 10, pods: 1, requests: {cpu: '3', memory: 2Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
- submit: {name: j9, queue: c, priority: 30, pods: 1, requests: {cpu: '4', memory: 4Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
- submit: {name: j10, queue: c, priority: 30, pods: 1, requests: {cpu: '4', memory: 2Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
- submit: {name: j11, queue: b, priority: 20, pods: 1, requests: {cpu: '3', memory: 3Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
- submit: {name: j12, queue: c, priority: 0, pods: 1, requests: {cpu: '2', memory: 1Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
- submit: {name: j13, queue: b, priority: 30, pods: 1, requests: {cpu: '4', memory: 1Gi}}
  running: {j2: reserved, j4: reserved, j5: reserved, j6: reserved}
