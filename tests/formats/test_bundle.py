"""`bundle-1` stands for the format-1 bundles that users keep, so it is never retrained."""

import json
from pathlib import Path

import pytest

from otel_attribution import analyze

HERE = Path(__file__).parent


def test_a_format_1_bundle_scores_as_it_did_when_it_was_written():
    lines = (HERE / "bundle-1.expected.jsonl").read_text().splitlines()
    reports = analyze(HERE / "runs.jsonl", HERE / "bundle-1")
    for report, expected in zip(reports, map(json.loads, lines), strict=True):
        cause = report.root_cause and report.root_cause.span_id
        scores = [report.score, *(step.score for step in report.steps)]
        assert report.calibrated
        assert (report.anomalous, cause) == (expected["anomalous"], expected["cause"])
        assert scores == pytest.approx(expected["scores"], abs=0.01)
