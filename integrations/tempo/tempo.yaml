# For compose.yaml: Tempo 2 as one process, storing on its own disk.
server:
  http_listen_port: 3200

distributor:
  receivers:
    otlp:
      protocols:
        # Inside the container. Compose publishes them on loopback.
        grpc:
          endpoint: 0.0.0.0:4317
        http:
          endpoint: 0.0.0.0:4318

storage:
  trace:
    backend: local
    local:
      path: /var/tempo/blocks
    wal:
      path: /var/tempo/wal

# Tempo 2 answers count_over_time() from these local blocks.
metrics_generator:
  processor:
    local_blocks:
      filter_server_spans: false # An agent's steps are seldom server spans.
      flush_to_storage: true
  storage:
    path: /var/tempo/generator/wal
  traces_storage:
    path: /var/tempo/generator/traces

overrides:
  defaults:
    metrics_generator:
      processors: [local-blocks]

usage_report:
  reporting_enabled: false
