# Prometheus and Grafana for a desk that runs on the host. `tickdesk up` runs a copy of this.
services:
  prometheus:
    extends: {file: compose.base.yaml, service: prometheus}
    network_mode: host
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.size=2GB
      - --web.cors.origin=none
      - --web.listen-address=127.0.0.1:${PROMETHEUS_PORT:-9090}

  grafana:
    extends: {file: compose.base.yaml, service: grafana}
    network_mode: host
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SERVER_HTTP_PORT: ${GRAFANA_PORT:-3000}
      PROMETHEUS_URL: http://127.0.0.1:${PROMETHEUS_PORT:-9090}
