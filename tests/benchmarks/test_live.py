"""The loads are healthy runs, and the soak's accounts notice what goes missing."""

from collections import Counter, defaultdict
from functools import partial

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from benchmarks import overhead
from benchmarks.live.accounts import Ledger, accounts
from benchmarks.live.app import App
from benchmarks.live.loads import LOADS, fresh_trace
from otel_attribution import AttributionSpanProcessor
from tests.processors.harness import Backend


@pytest.mark.parametrize("load", LOADS.values(), ids=LOADS)
def test_each_load_is_scored_whole_and_raises_no_alarm(load):
    alerts = []
    ours = partial(AttributionSpanProcessor, on_anomaly=alerts.append)
    ((stock, scored),) = overhead.side_by_side((SimpleSpanProcessor, ours), load, 1, 1)
    assert min(*stock, *scored) > 0
    assert not alerts


FAULTS = {
    "none": (lambda spans: spans, set()),
    "lost": (lambda spans: spans[1:], {"spans, as seen and as counted"}),
    "doubled": (lambda spans: spans + spans[:1], {"spans delivered twice"}),
}


@pytest.mark.parametrize(("fault", "unbalanced"), FAULTS.values(), ids=FAULTS)
def test_the_accounts_show_a_span_that_is_lost_or_doubled(tmp_path, fault, unbalanced):
    ledger, app = Ledger(tmp_path / "runs.jsonl"), App(SimpleSpanProcessor, Backend())
    app.before_end = ledger.made
    app.play(fresh_trace(4))
    ledger.sent(fault(app.exporter.spans), is_taken=True)
    ledger.versions += ["first", "second"]
    metrics = defaultdict(Counter, {"attribution.processor.spans": Counter(analyzed=4)})
    assert {name for name, _, is_ok in accounts(ledger, metrics, 0, 1) if not is_ok} == unbalanced
