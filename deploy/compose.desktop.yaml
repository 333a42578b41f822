# compose.host.yaml for Docker Desktop, whose containers do not share the host's network.
services:
  prometheus:
    extends: {file: compose.base.yaml, service: prometheus}
    ports: ["127.0.0.1:${PROMETHEUS_PORT:-9090}:9090"]

  grafana:
    extends: {file: compose.base.yaml, service: grafana}
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]
