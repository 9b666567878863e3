"""`python -m otel_attribution` is the `otel-attribution` command."""

from otel_attribution.cli.main import main

if __name__ == "__main__":
    main(prog_name="otel-attribution")
