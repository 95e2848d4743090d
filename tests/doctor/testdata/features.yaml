# One object for each feature that Usher lacks. Those whose owners are made up have a finalizer, to outlast garbage collection.
{apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: team, name: default}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: racks}, spec: {topologyName: racks, nodeLabels: {pool: a}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: elsewhere}, spec: {controllerName: kueue.x-k8s.io/multikueue}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: provision}, spec: {controllerName: kueue.x-k8s.io/provisioning-request}}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: team, name: close-together, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {template: {metadata: {annotations: {kueue.x-k8s.io/podset-required-topology: rack}}, spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: team, name: elsewhere, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {managedBy: kueue.x-k8s.io/multikueue, template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: team, name: claims, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {template: {spec: {resourceClaims: [{name: gpu, resourceClaimName: gpu}], restartPolicy: Never, containers: [{name: c, image: none}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: team, name: elastic, labels: {kueue.x-k8s.io/queue-name: main}, annotations: {kueue.x-k8s.io/elastic-job: "true"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: team, name: plain, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {containers: [{name: c, image: none}]}
---
apiVersion: v1
kind: Pod
metadata: {namespace: team, name: pair-1, labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/pod-group-name: pair}}
spec: {containers: [{name: c, image: none}]}
---
apiVersion: v1
kind: Pod
metadata: {namespace: team, name: pair-2, labels: {kueue.x-k8s.io/queue-name: main, kueue.x-k8s.io/pod-group-name: pair}}
spec: {containers: [{name: c, image: none}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: team, name: server, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: {containers: [{name: c, image: none}]}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {namespace: team, name: close-together}
spec: {queueName: main, podSets: [{name: main, count: 1, topologyRequest: {required: rack}, template: {spec: {containers: [{name: c, image: none}]}}}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {namespace: team, name: pair, finalizers: [example.com/keep], ownerReferences: [{apiVersion: v1, kind: Pod, name: pair-1, uid: pair-1}]}
spec: {queueName: main, podSets: [{name: main, count: 1, template: {spec: {containers: [{name: c, image: none}]}}}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {namespace: team, name: ray, finalizers: [example.com/keep], ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: tune, uid: tune, controller: true}]}
spec: {queueName: main, podSets: [{name: main, count: 1, template: {spec: {containers: [{name: c, image: none}]}}}]}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {namespace: team, name: flow, finalizers: [example.com/keep], ownerReferences: [{apiVersion: example.com/v1, kind: Flow, name: nightly, uid: nightly, controller: true}]}
spec: {queueName: main, podSets: [{name: main, count: 1, template: {spec: {containers: [{name: c, image: none}]}}}]}
---
# None of the rest is to be named.
{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: budget}, spec: {controllerName: example.com/budget}}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: team, name: ordinary, labels: {kueue.x-k8s.io/queue-name: main}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}
---
apiVersion: batch/v1
kind: Job
metadata: {namespace: team, name: unqueued, labels: {}, annotations: {kueue.x-k8s.io/elastic-job: "true"}}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: none}]}}}
---
apiVersion: v1
kind: Pod
metadata: {namespace: team, name: of-a-job, labels: {kueue.x-k8s.io/queue-name: main}, finalizers: [example.com/keep], ownerReferences: [{apiVersion: batch/v1, kind: Job, name: ordinary, uid: ordinary, controller: true}]}
spec: {containers: [{name: c, image: none}]}
