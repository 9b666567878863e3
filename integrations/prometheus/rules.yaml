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
          summary: "{{ $labels.job }}: the bundle no longer fits the app"
          description: Unless the app is failing, it has changed, and its log says how. Train or calibrate on recent runs.

  # Each rate of the last 30 minutes is compared with that of the day before them.
  - name: otel-attribution-changes
    rules:
      - record: job_tool:attribution_steps:increase30m
        expr: sum by (job, kind, tool, outcome) (increase(attribution_steps_total{kind=~"llm|tool|retrieval"}[30m]))

      - record: job_tool:attribution_steps:increase1d
        expr: sum by (job, kind, tool, outcome) (increase(attribution_steps_total{kind=~"llm|tool|retrieval"}[1d] offset 30m))

      - record: job_tool:attribution_steps:total30m
        expr: sum without (outcome) (job_tool:attribution_steps:increase30m)

      # Under 50 calls, nothing is known to be usual.
      - record: job_tool:attribution_steps:usual_share
        expr: |
          job_tool:attribution_steps:increase1d{outcome=~"error|empty|cut_off"}
            / ignoring (outcome) group_left () (sum without (outcome) (job_tool:attribution_steps:increase1d) >= 50)

      - record: job_tool:attribution_steps:expected30m
        expr: |
          job_tool:attribution_steps:usual_share
            * ignoring (outcome) group_left job_tool:attribution_steps:total30m

      # The first two lines are a change that matters, and the third is more than chance would give.
      - record: job_tool:attribution_steps:limit30m
        expr: |
          1.25 * job_tool:attribution_steps:expected30m
            + ignoring (outcome) group_left 0.05 * job_tool:attribution_steps:total30m
            + 4 + 3 * sqrt(job_tool:attribution_steps:expected30m * (1 - job_tool:attribution_steps:usual_share))

      - alert: AgentToolOftenEmpty
        expr: |
          (job_tool:attribution_steps:increase30m{outcome="empty"} > job_tool:attribution_steps:limit30m)
            / ignoring (outcome) group_left job_tool:attribution_steps:total30m
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of calls to {{ $labels.tool }} find nothing"
          description: That is far above the past day's level. Check the tool's data and the arguments that it gets.

      - alert: AgentToolOftenFailing
        expr: |
          (job_tool:attribution_steps:increase30m{outcome="error", kind!="llm"} > job_tool:attribution_steps:limit30m)
            / ignoring (outcome) group_left job_tool:attribution_steps:total30m
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of calls to {{ $labels.tool }} fail"
          description: That is far above the past day's level. The runs may not be flagged, if they go on past the error.

      - alert: AgentRepliesOftenCutOff
        expr: |
          (job_tool:attribution_steps:increase30m{outcome="cut_off"} > job_tool:attribution_steps:limit30m)
            / ignoring (outcome) group_left job_tool:attribution_steps:total30m
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of the model's replies are cut off"
          description: That is far above the past day's level. Check the limit on output tokens, and any new prompt or model.

      - record: job:attribution_feedback_failures:increase1h
        expr: sum by (job) (increase(attribution_feedback_total{outcome="failure"}[1h]))

      # Against the worst recent hour, since feedback may come in nightly batches, or from a job with no runs.
      # Until a day has passed, the busiest hour is not known.
      - alert: AgentFeedbackOftenFailing
        expr: |
          job:attribution_feedback_failures:increase1h
            > 10 + 1.5 * max_over_time(job:attribution_feedback_failures:increase1h[2d] offset 2h)
          and last_over_time(job:attribution_feedback_failures:increase1h[2d] offset 23h)
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.job }}: {{ printf "%.0f" $value }} runs reported as failed in an hour'
          description: Search your traces for attribution.source=feedback and attribution.trace.anomalous=true.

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
          description: The otel_attribution logger says what to do.

      - alert: AttributionNotScoring
        expr: |
          sum by (job) (rate(attribution_processor_spans_total{reason=~"overload|internal_error"}[15m]))
            > 0.10 * sum by (job) (rate(attribution_processor_spans_total{reason!="not_a_step"}[15m]))
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.job }}: over a tenth of the steps are exported unscored"
          description: Faults in those runs raise no alert. The otel_attribution logger says why.
