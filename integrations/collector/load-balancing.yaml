# A Collector in front of several `otel-attribution serve --grpc 0.0.0.0:4317` replicas.
# It sends all the spans of a trace to one replica. See docs/guides/gateway.md.
#
# Needs the contrib distribution. Written from the exporter's documentation; not run in a Collector.
# Send logs and metrics straight to the backend: the gateway would only pass them on.

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4318

processors:
  memory_limiter:
    check_interval: 1s
    limit_percentage: 80
    spike_limit_percentage: 20

exporters:
  # Before version 0.153, write loadbalancing.
  load_balancing:
    routing_key: traceID
    resolver:
      # A name with one address for each replica, such as a headless Kubernetes Service.
      dns:
        hostname: ${env:GATEWAY_HOST}
        port: "4317"
    protocol:
      otlp:
        # The queue and the retries are each replica's own. Retrying the whole batch instead can
        # send spans twice to the replicas that took their share.
        sending_queue:
          enabled: true
        retry_on_failure:
          enabled: true
          initial_interval: 1s
          max_interval: 5s
        headers:
          authorization: Bearer ${env:OTEL_ATTRIBUTION_GATEWAY_TOKEN}
        tls:
          # For replicas with --tls-cert, give ca_file and server_name_override instead.
          insecure: true

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
