# Usher reads Kueue's configuration file.
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
admissionFairSharing:
  # Past usage counts half as much after this long. It is short so that the effect shows while you
  # watch; a real cluster would use days.
  usageHalfLifeTime: 3m
  usageSamplingInterval: 5s
integrations:
  # Each is picked up when its CRD is established. docs/frameworks.md lists the rest.
  frameworks:
    - batch/job
    - pod
    - deployment
    - statefulset
    - leaderworkerset.x-k8s.io/leaderworkerset
    - jobset.x-k8s.io/jobset
    - kubeflow.org/mpijob
    - kubeflow.org/pytorchjob
    - ray.io/raycluster
    - ray.io/rayjob
    - ray.io/rayservice
    - trainer.kubeflow.org/trainjob
  # A kind of one's own: the one in frameworks/crd.yaml.
  definitions:
    - apiVersion: example.com/v1
      kind: Simulation
      suspend: spec.paused
      podSets:
        - name: coordinator
          template: spec.coordinator
        - template: spec.stages[*].template
          nameFrom: item.name
          count: item.?workers.orValue(1)
      active: object.?status.?runningPods.orValue(0) > 0
      ready: hasCondition(object, "Ready")
      finished: object.?status.?phase.orValue("") in ["Done", "Broken"]
      failed: object.status.phase == "Broken"
