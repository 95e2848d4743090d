# What a Kueue that was scaled to zero leaves, and a part of what the chart installs.
{apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: kueue-system, name: kueue-webhook-service}, spec: {ports: [{port: 443}]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: kueue-system, name: kueue-manager-config, labels: {app.kubernetes.io/name: kueue}}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    multiKueue: {origin: here}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: kueue-mutating}
webhooks:
  - name: mclusterqueue.kb.io
    clientConfig: {service: {namespace: kueue-system, name: kueue-webhook-service}}
    # No request of the test's matches, so the API server never calls that Service.
    rules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [clusterqueues], operations: [DELETE]}]
    sideEffects: None
    admissionReviewVersions: [v1]
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: usher-system, name: usher-ingest}}
---
apiVersion: v1
kind: ConfigMap
metadata: {namespace: usher-system, name: usher-config}
data:
  config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    integrations: {frameworks: [batch/job, ray.io/rayjob]}
