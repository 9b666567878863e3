"""From an analysis to a failure episode for each of its failed or anomalous runs."""
