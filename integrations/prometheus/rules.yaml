# Alerts on otel-attribution's metrics, for Prometheus 2.42 or later. See docs/guides/alerts.md.
groups:
  - name: otel-attribution-runs
    rules:
      - record: job:attribution_traces:increase15m
        expr: sum by (job) (increase(attribution_traces_total[15m]))

      - record: job:attribution_traces_anomalous:increase15m
        expr: sum by (job) (increase(attribution_traces_anomalous_total[15m]))

      - record: job_agent_category:attribution_root_causes:increase15m
        expr: sum by (job, agent, category) (increase(attribution_root_causes_total[15m])) > 0

      # A calibrated bundle flags 1% of healthy runs. The share keeps those from paging a busy
      # service, and the constant keeps a few in a row from paging a quiet one.
      - alert: AgentRunsAnomalous
        expr: |
          job:attribution_traces_anomalous:increase15m
            > 5 + 0.10 * job:attribution_traces:increase15m
        keep_firing_for: 10m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.job }}: {{ printf "%.0f" $value }} runs flagged in 15 minutes'
          description: >-
            {{ with printf "topk(1, job_agent_category:attribution_root_causes:increase15m{job=%q})" $labels.job | query -}}
            Commonest root cause: {{ first . | label "category" }} in {{ first . | label "agent" }}.
            {{ end -}}
            Search your traces for attribution.trace.anomalous=true.

      # For a fault that is too rare, or a service that is too quiet, for the rule above.
      - alert: AgentRunsOftenAnomalous
        expr: |
          sum by (job) (increase(attribution_traces_anomalous_total[6h]))
            > 10 + 0.04 * sum by (job) (increase(attribution_traces_total[6h]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: {{ printf "%.0f" $value }} runs flagged in 6 hours'
          description: Search your traces for attribution.trace.anomalous=true.

      - alert: AgentScoresDrifting
        expr: max by (job) (attribution_drift) == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: scores no longer look as they did at calibration"
          description: Unless the app is failing, it has changed. Train or calibrate on recent runs.

  - name: otel-attribution-health
    rules:
      # A series is created at its first dropped span, which increase() cannot see, so a new series
      # counts in full. The one-hour lookback keeps a scrape gap from making an old series look new.
      - alert: AttributionDroppingSpans
        expr: |
          sum by (job, reason) (
            max_over_time(attribution_processor_spans_total{outcome="dropped"}[15m])
              unless last_over_time(attribution_processor_spans_total{outcome="dropped"}[1h] offset 15m)
            or increase(attribution_processor_spans_total{outcome="dropped"}[15m])
          ) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: spans were lost ({{ $labels.reason }})"
          description: The otel_attribution logger names the cure.

      - alert: AttributionNotScoring
        expr: |
          sum by (job) (rate(attribution_processor_spans_total{reason=~"overload|internal_error"}[15m]))
            > 0.10 * sum by (job) (rate(attribution_processor_spans_total{reason!="not_a_step"}[15m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: over a tenth of the steps leave unscored"
          description: Faults in those runs raise no alert. The otel_attribution logger says why.
