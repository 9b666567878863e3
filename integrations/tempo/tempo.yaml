# For compose.yaml: Tempo 2 as one process, storing on its own disk.
server:
  http_listen_port: 3200
  # A whole trace passes between Tempo's parts in one message.
  grpc_server_max_recv_msg_size: 104857600
  grpc_server_max_send_msg_size: 104857600

querier:
  frontend_worker:
    grpc_client_config:
      max_send_msg_size: 104857600

distributor:
  # By default every string is cut at 2,048 bytes, which few prompts fit.
  max_attribute_bytes: 1048576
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
      # By default a search by time can miss a trace that began over 2 minutes before it arrived.
      ingestion_time_range_slack: 15m

# Tempo 2 answers count_over_time() from these local blocks.
metrics_generator:
  # By default it leaves out spans that ended over 30 s ago. This must exceed the hold time plus
  # tail sampling's decision_wait.
  metrics_ingestion_time_range_slack: 5m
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
    global:
      # By default a trace's spans are refused after 5 MB, and the last one has the verdict.
      max_bytes_per_trace: 50000000
    metrics_generator:
      processors: [local-blocks]

usage_report:
  reporting_enabled: false
