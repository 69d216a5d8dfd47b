# docker compose up --build --scale worker=3
# NATS is then at 127.0.0.1:4222, the dashboard at http://127.0.0.1:8080, and Prometheus at http://127.0.0.1:9090.
# With `--profile grafana` before `up`, Grafana is at http://127.0.0.1:3000.
#
# These variables count, from the shell or from a .env file:
#   ASCHED_TOKEN, or ASCHED_USER with ASCHED_PASSWORD   NATS and the dashboard demand this login.
#   ASCHED_NO_FSYNC=1                                   NATS acknowledges what a power cut can still lose.
name: asched

x-environment: &environment
  ASCHED_NATS: nats://nats:4222
  ASCHED_TOKEN:
  ASCHED_USER:
  ASCHED_PASSWORD:
  ASCHED_DASHBOARD_PASSWORD: ${ASCHED_DASHBOARD_PASSWORD:-${ASCHED_TOKEN:-${ASCHED_PASSWORD:-}}}
  ASCHED_NO_FSYNC:
  # This NATS cannot demand these four. They are passed on so that it refuses to start, instead of starting open.
  ASCHED_CREDENTIALS:
  ASCHED_TLS_CA:
  ASCHED_TLS_CERT:
  ASCHED_TLS_KEY:
  # For a KubeSchedulerConfiguration, mount it in x-service for all services alike, and name it in ASCHED_CONFIG.

x-service: &service
  build:
    context: .
    dockerfile: services/deploy/Dockerfile
  environment: *environment
  depends_on:
    nats:
      condition: service_healthy
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9100/readyz', timeout=3)"]
    interval: 5s
    timeout: 5s
    start_period: 30s
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  nats:
    image: nats:2.15-alpine
    entrypoint: [sh, /etc/nats/run-nats.sh]
    command: [/etc/nats/asched.conf, /data]
    environment: *environment
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./services/deploy/nats.conf:/etc/nats/asched.conf:ro
      - ./services/deploy/run-nats.sh:/etc/nats/run-nats.sh:ro
      - nats:/data
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 2s
      timeout: 2s
      start_period: 60s
    restart: unless-stopped

  intake:
    <<: *service
    command: [run, intake]

  nodes:
    <<: *service
    command: [run, nodes]

  queue:
    <<: *service
    command: [run, queue]

  worker:
    <<: *service
    command: [run, worker]

  binder:
    <<: *service
    command: [run, binder]

  controller:
    <<: *service
    command: [run, controller]

  dashboard:
    <<: *service
    # It must listen on the container's own address, so the check of the Host header has to be asked for.
    command: [run, dashboard, --dashboard-host, 0.0.0.0, --dashboard-allow-host, localhost]
    ports: ["127.0.0.1:8080:8080"]

  prometheus:
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus]
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./services/deploy/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./services/deploy/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 5s
      timeout: 2s
      start_period: 30s
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [grafana]
    environment:
      # Like Prometheus, it shows the metrics to whoever reaches it. Nobody can log in, so nobody can change it.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/asched.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./services/deploy/grafana/datasources.yml:/etc/grafana/provisioning/datasources/asched.yml:ro
      - ./services/deploy/grafana/dashboards.yml:/etc/grafana/provisioning/dashboards/asched.yml:ro
      - ./services/deploy/grafana/asched.json:/etc/grafana/dashboards/asched.json:ro
    depends_on: [prometheus]
    restart: unless-stopped

volumes:
  nats:
  prometheus:
