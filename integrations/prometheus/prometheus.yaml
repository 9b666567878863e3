# For tempo/compose.yaml. Apps push their metrics over OTLP, so nothing is scraped.
global:
  evaluation_interval: 15s

rule_files: [rules.yaml]

storage:
  tsdb:
    out_of_order_time_window: 30m # A push that was retried arrives late.
