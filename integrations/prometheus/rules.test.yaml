# promtool test rules rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: healthy services raise nothing
    interval: 1m
    input_series:
      # Flagged at the rate that calibration promises, and at three times that.
      - {series: 'attribution_traces_total{job="busy"}', values: 0+10000x420}
      - {series: 'attribution_traces_anomalous_total{job="busy"}', values: 0+100x420}
      - {series: 'attribution_traces_total{job="loosely-calibrated"}', values: 0+1000x420}
      - {series: 'attribution_traces_anomalous_total{job="loosely-calibrated"}', values: 0+30x420}
      # Four false alarms in a row.
      - {series: 'attribution_traces_total{job="quiet"}', values: 0+1x420}
      - {series: 'attribution_traces_anomalous_total{job="quiet"}', values: 0x100 1 2 3 4x317}
      - {series: 'attribution_traces_total{job="idle"}', values: 0x420}
      - {series: 'attribution_traces_anomalous_total{job="idle"}', values: 0x420}
      - {series: 'attribution_traces_total{job="restarted"}', values: 0+1000x200 0+1000x219}
      - {series: 'attribution_traces_anomalous_total{job="restarted"}', values: 0+10x200 0+10x219}
      - {series: 'attribution_drift{job="busy"}', values: 0x100 1x20 0x298}
      - {series: 'attribution_processor_spans_total{job="busy", outcome="scored", reason="analyzed"}', values: 0+1000x420}
      - {series: 'attribution_processor_spans_total{job="busy", outcome="unscored", reason="not_a_step"}', values: 0+9000x420}
      - {series: 'attribution_processor_spans_total{job="busy", outcome="unscored", reason="overload"}', values: 0+50x420}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[7h])', eval_time: 7h, exp_samples: []}

  - name: a fault pages, names its cause, and clears
    interval: 1m
    input_series:
      - {series: 'attribution_traces_total{job="shop", instance="a"}', values: 0+10x90}
      - {series: 'attribution_traces_total{job="shop", instance="b"}', values: 0+10x90}
      - {series: 'attribution_traces_anomalous_total{job="shop", instance="a"}', values: 0x30 5+5x9 50x49}
      - {series: 'attribution_traces_anomalous_total{job="shop", instance="b"}', values: 0x30 5+5x9 50x49}
      - {series: 'attribution_root_causes_total{job="shop", agent="billing", category="Service Errors"}', values: 0x30 9+9x9 90x49}
      - {series: 'attribution_root_causes_total{job="shop", agent="policy", category="Resource Abuse"}', values: 0x30 1+1x9 10x49}
      # Another service's causes are not this one's.
      - {series: 'attribution_root_causes_total{job="other", agent="clerk", category="Timeout Issues"}', values: 0+99x90}
    alert_rule_test:
      - {alertname: AgentRunsAnomalous, eval_time: 30m, exp_alerts: []}
      - alertname: AgentRunsAnomalous
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: shop, severity: critical}
            exp_annotations:
              summary: "shop: 50 runs flagged in 15 minutes"
              description: >-
                Commonest root cause: Service Errors in billing.
                Search your traces for attribution.trace.anomalous=true.
      - {alertname: AgentRunsAnomalous, eval_time: 65m, exp_alerts: []}

  - name: a rare fault and a quiet service's outage warn, and do not page
    interval: 1m
    input_series:
      - {series: 'attribution_traces_total{job="rare"}', values: 0+100x360}
      - {series: 'attribution_traces_anomalous_total{job="rare"}', values: 0+6x360}
      - {series: 'attribution_traces_total{job="quiet"}', values: 0+0.1x360}
      - {series: 'attribution_traces_anomalous_total{job="quiet"}', values: 0+0.1x360}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{severity="critical"}[6h])', eval_time: 6h, exp_samples: []}
    alert_rule_test:
      - alertname: AgentRunsOftenAnomalous
        eval_time: 6h
        exp_alerts:
          - exp_labels: {job: rare, severity: warning}
            exp_annotations:
              summary: "rare: 2160 runs flagged in 6 hours"
              description: Search your traces for attribution.trace.anomalous=true.
          - exp_labels: {job: quiet, severity: warning}
            exp_annotations:
              summary: "quiet: 36 runs flagged in 6 hours"
              description: Search your traces for attribution.trace.anomalous=true.

  - name: lasting drift in one replica warns
    interval: 1m
    input_series:
      - {series: 'attribution_drift{job="shop", instance="a"}', values: 0x60}
      - {series: 'attribution_drift{job="shop", instance="b"}', values: 0x9 1x50}
    alert_rule_test:
      - {alertname: AgentScoresDrifting, eval_time: 39m, exp_alerts: []}
      - alertname: AgentScoresDrifting
        eval_time: 40m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: "shop: the bundle no longer fits the app"
              description: Unless the app is failing, it has changed, and its log says how. Train or calibrate on recent runs.

  - name: the first loss of spans warns, and so does the next, but not a gap in the scrapes
    interval: 1m
    input_series:
      - series: attribution_processor_spans_total{job="shop", outcome="dropped", reason="export_failed"}
        values: _x10 7x39 stale _x19 7x49 9x30
    alert_rule_test:
      - alertname: AttributionDroppingSpans
        eval_time: 10m
        exp_alerts: &lost
          - exp_labels: {job: shop, reason: export_failed, severity: warning}
            exp_annotations:
              summary: "shop: spans were lost (export_failed)"
              description: The otel_attribution logger says what to do.
      - {alertname: AttributionDroppingSpans, eval_time: 121m, exp_alerts: *lost}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[90m])", eval_time: 119m, exp_samples: []}

  - name: lasting overload warns, however many spans are not steps
    interval: 1m
    input_series:
      - {series: 'attribution_processor_spans_total{job="shop", outcome="scored", reason="analyzed"}', values: 0+80x30}
      - {series: 'attribution_processor_spans_total{job="shop", outcome="unscored", reason="overload"}', values: 0+20x30}
      - {series: 'attribution_processor_spans_total{job="shop", outcome="unscored", reason="not_a_step"}', values: 0+9000x30}
    alert_rule_test:
      - {alertname: AttributionNotScoring, eval_time: 10m, exp_alerts: []}
      - alertname: AttributionNotScoring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: "shop: over a tenth of the steps are exported unscored"
              description: Faults in those runs raise no alert. The otel_attribution logger says why.

  - name: rates that stay at their level raise nothing, however high it is
    interval: 1m
    input_series:
      # A search that often finds nothing, as traffic grows tenfold.
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="search", outcome="ok"}', values: 0+6x180 1140+60x119}
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="search", outcome="empty"}', values: 0+4x180 760+40x119}
      # A busy tool whose errors go from 1% to 3%.
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="busy", outcome="ok"}', values: 0+990x180 179170+970x119}
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="busy", outcome="error"}', values: 0+10x180 1830+30x119}
      # Three errors in a row on a quiet tool.
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="quiet", outcome="ok"}', values: 0+0.5x300}
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="quiet", outcome="error"}', values: 0x200 1 2 3x98}
      # A rare tool, of which too little is known.
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="rare", outcome="ok"}', values: 0+0.1x300}
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="rare", outcome="empty"}', values: 0x270 1+1x29}
      # A restart.
      - {series: 'attribution_steps_total{job="shop", kind="llm", outcome="ok"}', values: 0+98x200 0+98x99}
      - {series: 'attribution_steps_total{job="shop", kind="llm", outcome="cut_off"}', values: 0+2x200 0+2x99}
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[5h])", eval_time: 5h, exp_samples: []}

  - name: a rate that leaves its level for an hour warns, and clears
    interval: 1m
    input_series:
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="get_order", outcome="ok"}', values: 0+10x180 1800x59 1810+10x59}
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="get_order", outcome="empty"}', values: 0x180 10+10x59 600x59}
      - {series: 'attribution_steps_total{job="shop", kind="tool", tool="get_order", outcome="error"}', values: 0x300}
      - {series: 'attribution_steps_total{job="shop", kind="retrieval", tool="faq", outcome="ok"}', values: 0+9x180 1625+5x59 1929+9x59}
      - {series: 'attribution_steps_total{job="shop", kind="retrieval", tool="faq", outcome="error"}', values: 0+1x180 185+5x59 481+1x59}
      - {series: 'attribution_steps_total{job="shop", kind="llm", outcome="ok"}', values: 0+99x180 17900+80x59 22719+99x59}
      - {series: 'attribution_steps_total{job="shop", kind="llm", outcome="cut_off"}', values: 0+1x180 200+20x59 1381+1x59}
    alert_rule_test:
      - {alertname: AgentToolOftenEmpty, eval_time: 3h, exp_alerts: []}
      - alertname: AgentToolOftenEmpty
        eval_time: 3h30m
        exp_alerts:
          - exp_labels: {job: shop, kind: tool, tool: get_order, outcome: empty, severity: warning}
            exp_annotations:
              summary: "shop: 100% of calls to get_order find nothing"
              description: That is far above the past day's level. Check the tool's data and the arguments that it gets.
      - {alertname: AgentToolOftenEmpty, eval_time: 5h, exp_alerts: []}
      - {alertname: AgentToolOftenFailing, eval_time: 3h, exp_alerts: []}
      - alertname: AgentToolOftenFailing
        eval_time: 3h30m
        exp_alerts:
          - exp_labels: {job: shop, kind: retrieval, tool: faq, outcome: error, severity: warning}
            exp_annotations:
              summary: "shop: 50% of calls to faq fail"
              description: That is far above the past day's level. The runs may not be flagged, if they go on past the error.
      - {alertname: AgentToolOftenFailing, eval_time: 5h, exp_alerts: []}
      - {alertname: AgentRepliesOftenCutOff, eval_time: 3h, exp_alerts: []}
      - alertname: AgentRepliesOftenCutOff
        eval_time: 3h30m
        exp_alerts:
          - exp_labels: {job: shop, kind: llm, outcome: cut_off, severity: warning}
            exp_annotations:
              summary: "shop: 20% of the model's replies are cut off"
              description: That is far above the past day's level. Check the limit on output tokens, and any new prompt or model.
      - {alertname: AgentRepliesOftenCutOff, eval_time: 5h, exp_alerts: []}

  - name: a rise in failed feedback warns, but not a steady rate or a batch like the last
    interval: 1m
    input_series:
      - {series: 'attribution_feedback_total{job="shop", outcome="failure"}', values: 0+1x1440 1445+5x119}
      - {series: 'attribution_feedback_total{job="steady", outcome="failure"}', values: 0+5x1560}
      - {series: 'attribution_feedback_total{job="batch", outcome="failure"}', values: 0x30 100x1439 210x89}
      - {series: 'attribution_feedback_total{job="batch", outcome="success"}', values: 0x1470 9000x89}
    alert_rule_test:
      - {alertname: AgentFeedbackOftenFailing, eval_time: 24h, exp_alerts: []}
      - alertname: AgentFeedbackOftenFailing
        eval_time: 25h
        exp_alerts:
          - exp_labels: {job: shop, severity: warning}
            exp_annotations:
              summary: "shop: 300 runs reported as failed in an hour"
              description: Search your traces for attribution.source=feedback and attribution.trace.anomalous=true.
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{job!="shop"}[26h])', eval_time: 26h, exp_samples: []}
