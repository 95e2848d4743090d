# Usher on a simulated cluster, for development. docs/compose.md is its manual.
#
#   docker compose up
#   docker compose --profile telemetry up

name: usher

x-healthcheck: &healthcheck
  interval: 3s
  timeout: 10s
  start_period: 5m

x-locked-down: &locked-down
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-usher: &usher
  <<: *locked-down
  image: ${USHER_IMAGE:-usher}
  pull_policy: never # migrate builds it

x-environment: &environment
  USHER_NATS_URL: nats://nats:4222
  USHER_POSTGRES_URL: postgres://usher:usher@postgres/usher?sslmode=disable
  USHER_CONFIG: /examples/config.yaml
  USHER_LOG_FORMAT: ${USHER_LOG_FORMAT:-json}
  OTEL_EXPORTER_OTLP_ENDPOINT: http://gateway:4318

x-service: &service
  <<: *usher
  restart: on-failure
  environment: *environment
  volumes:
    - ./examples:/examples:ro
    - usher-credentials:/usher:ro
  depends_on:
    nats: {condition: service_healthy}
    migrate: {condition: service_completed_successfully}
    install: {condition: service_completed_successfully}
    gateway: {condition: service_healthy}

x-tool: &tool # tools/compose
  <<: *locked-down
  image: ${TOOLS_IMAGE:-usher-compose}
  pull_policy: never # credentials builds it
  volumes:
    - ./examples:/examples:ro
    - cluster-credentials:/cluster:ro
    - usher-credentials:/usher

# Most third-party images have nothing to check health with, so they mount tools/compose/probe.
x-probed: &probed
  attach: false # `docker compose logs` has what they say
  restart: on-failure
  depends_on:
    credentials: {condition: service_completed_successfully}

x-kubernetes: &kubernetes
  attach: false
  user: "65532:65532"
  restart: on-failure
  working_dir: /cluster
  volumes:
    - cluster-credentials:/cluster:ro
    - health:/health:ro
  depends_on:
    kube-apiserver: {condition: service_healthy}

services:
  # Usher

  ingest:
    <<: *service
    command: [serve, ingest, --kubeconfig=/usher/kubeconfig, --webhook-cert-dir=/usher/webhook]

  admission:
    <<: *service
    command: [serve, admission]
    deploy: {replicas: 2}
    volumes: [./examples:/examples:ro] # and no credentials

  visibility:
    <<: *service
    command: [serve, visibility, --kubeconfig=/usher/kubeconfig, --kueue-api-cert-dir=/usher/kueue-api]
    deploy: {replicas: 2}

  queue-sync:
    <<: *service
    command: [serve, queue-sync, --kubeconfig=/usher/kubeconfig]

  migrate:
    <<: *usher
    build: {context: ., args: [GO_IMAGE]}
    command: [migrate]
    environment: *environment
    healthcheck: {disable: true}
    depends_on:
      postgres: {condition: service_healthy}

  gateway:
    <<: *tool
    command: [gateway]
    restart: on-failure
    volumes: []
    ports: ["127.0.0.1:${DASHBOARD_PORT:-8080}:8080"]
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://127.0.0.1:4318/healthz"]}

  # Its stores

  nats:
    <<: *probed
    image: ${NATS_IMAGE:-nats:2.15.3}
    command: [--config, /etc/usher/nats.conf]
    volumes:
      - ./deploy/compose/nats.conf:/etc/usher/nats.conf:ro
      - nats:/data
      - health:/health:ro
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://127.0.0.1:8222/healthz"]}

  postgres:
    image: ${POSTGRES_IMAGE:-postgres:18.6}
    attach: false
    restart: on-failure
    environment: {POSTGRES_USER: usher, POSTGRES_PASSWORD: usher, POSTGRES_DB: usher}
    volumes: [postgres:/var/lib/postgresql]
    # Over TCP, since the server that the image runs to set itself up has only a socket.
    healthcheck: {<<: *healthcheck, test: [CMD, pg_isready, --host=127.0.0.1, --username=usher]}

  # Setting up, in this order, at every start

  credentials:
    <<: *tool
    build: {context: ., target: compose, args: [GO_IMAGE]}
    command: [credentials]
    user: "0:0"
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    environment: {KUBERNETES_PORT: "${KUBERNETES_PORT:-6443}"}
    volumes:
      - ./examples:/examples:ro
      - ${CREDENTIALS_DIR:-./.compose}:/host
      - cluster-credentials:/cluster
      - usher-credentials:/usher
      - health:/health # Docker fills it from this image

  install:
    <<: *tool
    command: [install]
    depends_on:
      kube-apiserver: {condition: service_healthy}

  queues:
    <<: *tool
    command: [queues]
    environment: {DASHBOARD_PORT: "${DASHBOARD_PORT:-8080}", CREDENTIALS_DIR: "${CREDENTIALS_DIR:-.compose}"}
    depends_on:
      ingest: {condition: service_healthy}
      visibility: {condition: service_healthy}

  teams:
    <<: *tool
    command: [teams]
    restart: on-failure
    depends_on:
      queues: {condition: service_completed_successfully}

  # Kubernetes, as in tools/controlplane, where the flags have their reasons

  etcd:
    <<: *probed
    image: ${ETCD_IMAGE:-registry.k8s.io/etcd:3.6.5-0}
    user: "0:0" # as a new volume is
    entrypoint: [etcd]
    command: [--data-dir=/data/etcd, "--listen-client-urls=http://0.0.0.0:2379", "--advertise-client-urls=http://etcd:2379"]
    volumes:
      - etcd:/data
      - health:/health:ro
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://127.0.0.1:2379/health"]}

  kube-apiserver:
    <<: *kubernetes
    image: ${KUBE_APISERVER_IMAGE:-registry.k8s.io/kube-apiserver:v1.34.3}
    entrypoint: [kube-apiserver]
    command:
      - --etcd-servers=http://etcd:2379
      - --tls-cert-file=serving.crt
      - --tls-private-key-file=serving.key
      - --endpoint-reconciler-type=none
      - --service-cluster-ip-range=127.77.0.0/24
      - --advertise-address=127.0.0.1
      - --token-auth-file=tokens.csv
      - --client-ca-file=clients.crt
      - --authorization-mode=RBAC
      - --service-account-issuer=https://localhost
      - --service-account-key-file=accounts.key
      - --service-account-signing-key-file=accounts.key
      - --disable-admission-plugins=ServiceAccount,TaintNodesByCondition
      - --feature-gates=WatchList=false
      - --proxy-client-cert-file=front-proxy.crt
      - --proxy-client-key-file=front-proxy.key
      - --requestheader-client-ca-file=front-proxy.crt
      - --requestheader-allowed-names=front-proxy
      - --requestheader-username-headers=X-Remote-User
      - --requestheader-group-headers=X-Remote-Group
      - --requestheader-extra-headers-prefix=X-Remote-Extra-
    ports: ["127.0.0.1:${KUBERNETES_PORT:-6443}:6443"]
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "https://127.0.0.1:6443/readyz"]}
    depends_on:
      etcd: {condition: service_healthy}

  kube-controller-manager:
    <<: *kubernetes
    image: ${KUBE_CONTROLLER_MANAGER_IMAGE:-registry.k8s.io/kube-controller-manager:v1.34.3}
    entrypoint: [kube-controller-manager]
    command:
      - --kubeconfig=kubeconfig
      - --leader-elect=false
      - --feature-gates=WatchListClient=false
      - --kube-api-qps=200
      - --kube-api-burst=400
      - --controllers=garbagecollector,namespace,clusterrole-aggregation,job,ttl-after-finished,deployment,replicaset,statefulset
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "https://127.0.0.1:10257/healthz"]}

  kube-scheduler:
    <<: *kubernetes
    image: ${KUBE_SCHEDULER_IMAGE:-registry.k8s.io/kube-scheduler:v1.34.3}
    entrypoint: [kube-scheduler]
    command: [--kubeconfig=kubeconfig, --leader-elect=false]
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "https://127.0.0.1:10259/healthz"]}

  kwok:
    <<: *kubernetes
    image: ${KWOK_IMAGE:-registry.k8s.io/kwok/kwok:v0.8.0}
    command: [--kubeconfig=kubeconfig, --config=/etc/usher/stages.yaml, --manage-all-nodes, "--server-address=127.0.0.1:10247"]
    volumes:
      - ./tools/controlplane/stages.yaml:/etc/usher/stages.yaml:ro
      - cluster-credentials:/cluster:ro
      - health:/health:ro
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://127.0.0.1:10247/healthz"]}

  # --profile telemetry

  collector:
    <<: *probed
    profiles: [telemetry]
    image: ${COLLECTOR_IMAGE:-otel/opentelemetry-collector:0.158.0}
    command: [--config=/etc/usher/collector.yaml]
    volumes:
      - ./deploy/compose/collector.yaml:/etc/usher/collector.yaml:ro
      - health:/health:ro
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://localhost:8888/metrics"]}

  jaeger:
    <<: *probed
    profiles: [telemetry]
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.19.0}
    volumes: [health:/health:ro]
    ports: ["127.0.0.1:${JAEGER_PORT:-16686}:16686"]
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://127.0.0.1:16686/"]}

  prometheus:
    <<: *probed
    profiles: [telemetry]
    image: ${PROMETHEUS_IMAGE:-prom/prometheus:v3.13.1}
    command: [--config.file=/etc/usher/prometheus.yaml, --storage.tsdb.path=/prometheus]
    volumes:
      - ./deploy/compose/prometheus.yaml:/etc/usher/prometheus.yaml:ro
      - ./deploy/helm/usher/files/alerts.yaml:/etc/usher/alerts.yaml:ro
      - prometheus:/prometheus
      - health:/health:ro
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://127.0.0.1:9090/-/ready"]}

  grafana:
    <<: *probed
    profiles: [telemetry]
    image: ${GRAFANA_IMAGE:-grafana/grafana:13.1.0}
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/usher/dashboard.json
    volumes:
      - ./deploy/compose/grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./deploy/compose/grafana/datasources:/etc/grafana/provisioning/datasources:ro
      - ./deploy/helm/usher/files/dashboard.json:/etc/usher/dashboard.json:ro
      - health:/health:ro
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
    healthcheck: {<<: *healthcheck, test: [CMD, /health/probe, "http://127.0.0.1:3000/api/health"]}

volumes:
  etcd:
  nats:
  postgres:
  prometheus:
  cluster-credentials:
  usher-credentials:
  health:
