"""The `otel-attribution` command."""
