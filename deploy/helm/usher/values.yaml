# docs/deployment.md explains these. A Secret that is named here must be in the release's namespace.

image:
  repository: usher
  tag: "" # the chart's appVersion
  digest: "" # wins over the tag
  pullPolicy: IfNotPresent
  pullSecrets: []

# Run beside Kueue with read-only rights, and decide nothing: see docs/from-kueue.md.
observe: false

# Kueue's Configuration, with or without its apiVersion and kind: see docs/configuration.md.
# The kinds of job that it enables get their rights and webhook rules.
config: {}
topologyOnQuotaAlone: false

log:
  retention: "0" # such as 90d; 0 keeps every record
  snapshotInterval: 5m

nats:
  # Such as tls://nats.example.com:4222. Without it, one server is bundled, which is enough for a trial.
  url: ""
  replicas: 3 # copies of the log, on an external cluster
  # Has, for each SERVICE of ingest, admission, visibility and queue-sync, the keys that `auth` names:
  #   password: SERVICE, for the user usher-SERVICE     credentials: SERVICE.creds     certificate: SERVICE.crt, SERVICE.key
  secret: ""
  auth: password
  caSecret: "" # has ca.crt
  bundled:
    image: nats:2.15.3
    storage: 10Gi
    storageClass: ""
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

postgres:
  # Such as postgres://usher@db.example.com/usher?sslmode=verify-full. Without it, one server is bundled.
  url: ""
  secret: "" # has password
  caSecret: "" # has ca.crt
  bundled:
    image: postgres:18.6
    storage: 10Gi
    storageClass: ""
    resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 1Gi}}

certificates:
  # Who issues those of the webhooks and of Kueue's visibility API: usher, or cert-manager.
  issuer: usher
  # cert-manager's, such as {kind: ClusterIssuer, name: internal}. It must fill in ca.crt. Without it the chart makes one.
  issuerRef: {}

ingest:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 4Gi}}

admission:
  replicas: 2
  resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 2Gi}}

visibility:
  replicas: 2 # the fewest, with autoscaling
  autoscaling: {enabled: true, maxReplicas: 6, cpuUtilization: 70}
  resources: {requests: {cpu: 250m, memory: 256Mi}, limits: {memory: 2Gi}}
  tlsSecret: "" # has tls.crt and tls.key for the dashboard and its API, unless a proxy in front has TLS
  kueueAPI: true # register Kueue's visibility API

queueSync:
  replicas: 2 # the fewest, with autoscaling
  autoscaling: {enabled: true, maxReplicas: 4, cpuUtilization: 70} # it has eight shards
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 4Gi}}

# For every pod.
pods:
  labels: {}
  annotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  # For the four services, in Kubernetes's form.
  env: []

# Each list has the peers of a NetworkPolicy. An empty one means everyone.
networkPolicy:
  enabled: true
  apiServer: [] # calls the webhooks and Kueue's visibility API
  users: [] # of the dashboard and its API
  scrapers: # of /metrics, which names queues and asks for no token
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

telemetry:
  logLevel: info
  logFormat: json
  otlpEndpoint: "" # for traces, such as http://collector.monitoring:4318
  prometheusOperator: false # a PodMonitor, and a PrometheusRule with the alerts
  grafanaDashboard: false # a ConfigMap for Grafana's sidecar
  labels: {} # on those three

# See docs/armada.md.
armada:
  url: ""
  namespaces: []
  driftInterval: 30s
  caSecret: "" # has ca.crt
  basicAuthSecret: "" # has username and password
  tokenSecret: "" # has token
  oidc:
    issuer: ""
    clientSecret: "" # has client-id and client-secret
    scopes: []
