# An Armada queue named "research". Its namespace must be in --armada-namespaces.
apiVersion: core.armadaproject.io/v1alpha1
kind: Queue
metadata:
  name: research
  namespace: armada-queues
spec:
  priorityFactor: 2
  permissions:
  - subjects: [{kind: Group, name: research}]
    verbs: [submit, cancel, watch]
  labels: {cost-centre: "4711"}
  resourceLimitsByPriorityClassName:
    armada-default:
      maximumResourceFraction: {nvidia.com/gpu: 0.25}
