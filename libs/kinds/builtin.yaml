# The kinds that Usher knows without being told. docs/frameworks.md explains the form.
# An expression that decides how many pods there are must not fail on any object that its CRD accepts.

- apiVersion: jobset.x-k8s.io/v1alpha2
  kind: JobSet
  controllers:
    - system:serviceaccount:jobset-system:jobset-controller-manager
    - system:serviceaccount:jobset-system:jobset-controller
    # Kubeflow Trainer installs JobSet beside itself.
    - system:serviceaccount:kubeflow-system:jobset-controller-manager
    - system:serviceaccount:kubeflow-system:jobset-controller
    - system:serviceaccount:kubeflow:jobset-controller-manager
  suspend: spec.suspend
  podSets:
    - template: spec.replicatedJobs[*].template.spec.template
      nameFrom: item.name
      count: >-
        cel.bind(parallelism, item.?template.?spec.?parallelism.orValue(1),
        item.?replicas.orValue(1) * math.least(parallelism, item.?template.?spec.?completions.orValue(parallelism)))
      reclaimable: >-
        cel.bind(parallelism, item.?template.?spec.?parallelism.orValue(1),
        object.?status.?replicatedJobsStatus.orValue([]).filter(s, s.name == item.name)[?0].?succeeded.orValue(0) *
        math.least(parallelism, item.?template.?spec.?completions.orValue(parallelism)))
  active: object.?status.?replicatedJobsStatus.orValue([]).exists(s, s.?active.orValue(0) > 0)
  # A JobSet with more entries than this never starts, so it is not worth going through.
  ready: >-
    size(object.?spec.?replicatedJobs.orValue([])) <= 18 &&
    object.?spec.?replicatedJobs.orValue([]).all(job, job.?replicas.orValue(1) == 0 ||
    object.?status.?replicatedJobsStatus.orValue([]).exists(s,
    s.name == job.name && s.?ready.orValue(0) + s.?succeeded.orValue(0) >= job.?replicas.orValue(1)))
  finished: hasCondition(object, "Completed") || hasCondition(object, "Failed")
  failed: &failed hasCondition(object, "Failed")
  message: 'conditionMessage(object, hasCondition(object, "Failed") ? "Failed" : "Completed")'
  refuse:
    - &multiKueue
      when: object.?spec.?managedBy.orValue("") == "kueue.x-k8s.io/multikueue"
      message: spec.managedBy asks for MultiKueue, and Usher does not send jobs to other clusters

- &kubeflow
  apiVersion: kubeflow.org/v1
  kind: TFJob
  controllers:
    - system:serviceaccount:kubeflow:training-operator
  suspend: spec.runPolicy.suspend
  podSets:
    - template: spec.tfReplicaSpecs.*.template
      count: &replicas item.?replicas.orValue(1)
  active: cel.bind(roles, object.?status.?replicaStatuses.orValue({}), roles.exists(role, roles[role].?active.orValue(0) > 0))
  ready: hasCondition(object, "Running")
  finished: hasCondition(object, "Succeeded") || hasCondition(object, "Failed")
  failed: *failed
  message: 'conditionMessage(object, hasCondition(object, "Failed") ? "Failed" : "Succeeded")'
  priorityClass: object.?spec.?runPolicy.?schedulingPolicy.?priorityClass.orValue("")
  refuse:
    - &runPolicyMultiKueue
      when: object.?spec.?runPolicy.?managedBy.orValue("") == "kueue.x-k8s.io/multikueue"
      message: spec.runPolicy.managedBy asks for MultiKueue, and Usher does not send jobs to other clusters

- <<: *kubeflow
  kind: PyTorchJob
  podSets: [{template: spec.pytorchReplicaSpecs.*.template, count: *replicas}]
  refuse:
    - *runPolicyMultiKueue
    # The operator makes an autoscaler only if there are metrics. Without them, an elastic job keeps its size.
    - when: object.?spec.?elasticPolicy.?metrics.hasValue()
      message: spec.elasticPolicy.metrics lets an autoscaler add workers that have no quota; remove it

- <<: *kubeflow
  kind: XGBoostJob
  podSets: [{template: spec.xgbReplicaSpecs.*.template, count: *replicas}]

- <<: *kubeflow
  kind: PaddleJob
  podSets: [{template: spec.paddleReplicaSpecs.*.template, count: *replicas}]

- <<: *kubeflow
  kind: JAXJob
  podSets: [{template: spec.jaxReplicaSpecs.*.template, count: *replicas}]

- <<: *kubeflow
  apiVersion: kubeflow.org/v2beta1
  kind: MPIJob
  controllers:
    - system:serviceaccount:mpi-operator:mpi-operator
    - system:serviceaccount:kubeflow:mpi-operator
  podSets: [{template: spec.mpiReplicaSpecs.*.template, count: *replicas}]

# Its pods are in the runtime that it refers to, so Go code finds them.
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  controllers:
    - system:serviceaccount:kubeflow-system:kubeflow-trainer-controller-manager
    - system:serviceaccount:kubeflow:kubeflow-trainer-controller-manager
  suspend: spec.suspend
  active: object.?status.?jobsStatus.orValue([]).exists(s, s.?active.orValue(0) > 0)
  # The object does not say how many Jobs each entry stands for.
  ready: >-
    cel.bind(jobs, object.?status.?jobsStatus.orValue([]), size(jobs) > 0 &&
    jobs.all(s, s.?ready.orValue(0) + s.?succeeded.orValue(0) > 0 && s.?ready.orValue(0) >= s.?active.orValue(0)))
  finished: hasCondition(object, "Complete") || hasCondition(object, "Failed")
  failed: *failed
  message: 'conditionMessage(object, hasCondition(object, "Failed") ? "Failed" : "Complete")'
  refuse: [*multiKueue]

- apiVersion: ray.io/v1
  kind: RayCluster
  controllers: &kubeRay
    - system:serviceaccount:default:kuberay-operator
    - system:serviceaccount:ray-system:kuberay-operator
  suspend: spec.suspend
  podSets:
    - {name: head, template: spec.headGroupSpec.template}
    - &rayWorkers
      template: spec.workerGroupSpecs[*].template
      nameFrom: item.groupName
      count: >-
        item.?suspend.orValue(false) ? 0 : math.greatest(item.?numOfHosts.orValue(1), 1) *
        math.greatest(item.?minReplicas.orValue(0), math.least(item.?replicas.orValue(0), item.?maxReplicas.orValue(2147483647)))
  # The state does not show the pods of a cluster that is still starting.
  active: >-
    object.?status.?state.orValue("") == "ready" ||
    object.?status.?head.?podName.orValue("") != "" || object.?status.?availableWorkerReplicas.orValue(0) > 0
  ready: object.?status.?state.orValue("") == "ready"
  refuse:
    - *multiKueue
    - when: object.?spec.?enableInTreeAutoscaling.orValue(false)
      message: spec.enableInTreeAutoscaling lets Ray add workers that have no quota; turn it off

- apiVersion: ray.io/v1
  kind: RayJob
  controllers: *kubeRay
  suspend: spec.suspend
  podSets:
    - name: head
      template: spec.rayClusterSpec.headGroupSpec.template
      sidecars: >-
        object.spec.?submissionMode.orValue("") != "SidecarMode" ? [] : [{
        "name": "ray-job-submitter",
        "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}}]
    - <<: *rayWorkers
      template: spec.rayClusterSpec.workerGroupSpecs[*].template
    - name: submitter
      template: spec.submitterPodTemplate
      when: object.spec.?submissionMode.orValue("") in ["", "K8sJobMode"]
      default: >-
        {"spec": {"restartPolicy": "Never", "containers": [{
        "name": "ray-job-submitter",
        "image": object.spec.rayClusterSpec.headGroupSpec.template.spec.containers[0].?image.orValue(""),
        "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}}]}}
  # KubeRay does not suspend a job that has ended, so none of those may count as active.
  # A running job fails validation after a wrong edit, and then keeps its cluster.
  active: >-
    cel.bind(status, object.?status.?jobDeploymentStatus.orValue(""),
    status == "ValidationFailed" ? object.status.?rayClusterName.orValue("") != "" : !(status in ["", "Suspended", "Complete", "Failed"]))
  ready: object.?status.?rayClusterStatus.?state.orValue("") == "ready"
  finished: >-
    cel.bind(status, object.?status.?jobDeploymentStatus.orValue(""),
    status == "ValidationFailed" ? object.status.?rayClusterName.orValue("") == "" : status in ["Complete", "Failed"])
  failed: object.status.jobDeploymentStatus != "Complete" || object.status.?jobStatus.orValue("") != "SUCCEEDED"
  message: object.status.?message.orValue("")
  ignore: size(object.?spec.?clusterSelector.orValue({})) > 0
  refuse:
    - *multiKueue
    - when: object.?spec.?rayClusterSpec.?enableInTreeAutoscaling.orValue(false)
      message: spec.rayClusterSpec.enableInTreeAutoscaling lets Ray add workers that have no quota; turn it off
    - when: '!object.?spec.?shutdownAfterJobFinishes.orValue(false)'
      message: spec.shutdownAfterJobFinishes must be true, or the cluster would outlive the job's quota

- apiVersion: ray.io/v1
  kind: RayService
  controllers: *kubeRay
  # The first is Kueue's, which KubeRay passes on only to a cluster that it creates. The second has it delete that cluster.
  suspend: [spec.rayClusterConfig.suspend, spec.suspend]
  podSets:
    - {name: head, template: spec.rayClusterConfig.headGroupSpec.template}
    - <<: *rayWorkers
      template: spec.rayClusterConfig.workerGroupSpecs[*].template
  active: hasCondition(object, "Ready")
  refuse:
    - *multiKueue
    - when: object.?spec.?rayClusterConfig.?enableInTreeAutoscaling.orValue(false)
      message: spec.rayClusterConfig.enableInTreeAutoscaling lets Ray add workers that have no quota; turn it off
