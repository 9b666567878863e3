# Tempo, Prometheus and Grafana for one machine, with our rules and dashboard, at
# http://localhost:3000. Nothing asks for a password, so keep the ports on loopback.
name: otel-attribution-tempo

services:
  tempo:
    image: grafana/tempo:2.9.0
    command: [-config.file=/etc/tempo.yaml]
    volumes:
      - ./tempo.yaml:/etc/tempo.yaml:ro
    ports:
      - 127.0.0.1:4317:4317 # Traces, OTLP over gRPC
      - 127.0.0.1:4318:4318 # Traces, OTLP over HTTP

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --web.enable-otlp-receiver
    volumes:
      - ../prometheus:/etc/prometheus:ro
    ports:
      - 127.0.0.1:9090:9090 # Metrics, OTLP over HTTP at /api/v1/otlp/v1/metrics

  grafana:
    image: grafana/grafana:12.3.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor # A viewer cannot open Explore.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ../grafana/datasources.yaml:/etc/grafana/provisioning/datasources/datasources.yaml:ro
      - ../grafana/dashboard.json:/etc/grafana/dashboard.json:ro
    ports:
      - 127.0.0.1:3000:3000
