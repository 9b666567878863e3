# Keeps every trace with a flagged run or step, and a tenth of the rest. For the Collector's contrib
# or k8s distribution, placed after the span processor or the gateway. All of a trace's spans must
# reach the same Collector. Before version 0.144, write otlphttp for otlp_http.
#
#   BACKEND_URL=http://tempo:4318 otelcol-contrib --config tail-sampling.yaml
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4317
      http:
        endpoint: ${env:LISTEN_HOST:-127.0.0.1}:4318

processors:
  tail_sampling:
    # MUST EXCEED YOUR LONGEST RUN PLUS THE HOLD TIME (max_hold_seconds, 20 s by default). It counts
    # from a trace's first span, and the verdict arrives with the last. With a shorter wait,
    # flagged runs are dropped. This value allows runs of up to 90 s. If you raise it, raise Tempo's
    # metrics_ingestion_time_range_slack too.
    decision_wait: 120s
    # Must exceed the traces that start in one decision_wait, or the oldest are dropped undecided.
    num_traces: 50000
    # Lets a late span, such as a judge's verdict, follow a trace that was kept.
    decision_cache:
      sampled_cache_size: 100000
    policies:
      - name: flagged-run
        type: boolean_attribute
        boolean_attribute: {key: attribution.trace.anomalous, value: true}
      - name: flagged-step
        type: boolean_attribute
        boolean_attribute: {key: attribution.anomalous, value: true}
      - name: the-rest
        type: probabilistic
        probabilistic: {sampling_percentage: 10}

exporters:
  otlp_http:
    endpoint: ${env:BACKEND_URL}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [tail_sampling]
      exporters: [otlp_http]
