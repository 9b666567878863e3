"""Real frameworks' spans, replayed live, against the same spans analysed at once."""

import pytest

from otel_attribution.analysis import Analyzer
from otel_attribution.exporters.attributes import span_attributes
from otel_attribution.ingest.files.traces import read_traces
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.schemas import attributes as names
from tests.processors.harness import HOLD, FakeHost
from tests.support.spans import trace_of


@pytest.fixture(scope="module")
def cases(shared):
    analyzer = Analyzer()
    return [
        (path.name, group.spans, span_attributes(*analyzer.analyze([trace_of(group.spans)])))
        for path in sorted((shared / "data" / "frameworks").glob("*.jsonl"))
        for group in read_traces([path], lambda warning: None)
    ]


def replay(spans, source, seconds_apart):
    host = FakeHost(source, analyze=Analyzer().analyze)
    if source is SpanSource.PROCESSOR:
        host.start(*sorted(spans, key=lambda span: span.start_ns))
    for span in sorted(spans, key=lambda span: span.end_ns):
        host.end(span)
        host.wait(seconds_apart)
    host.wait(HOLD)
    return host


@pytest.mark.parametrize("source", [SpanSource.PROCESSOR, SpanSource.EXPORTER])
def test_quick_run_gets_the_same_attributes_as_offline(cases, source):
    for name, spans, expected in cases:
        host = replay(spans, source, 0)
        assert {each.span_id: added for each, added, *_ in host.sent if added} == expected, name


def test_slow_run_gets_the_same_verdict_on_its_root(cases):
    for name, spans, expected in cases:
        host = replay(spans, SpanSource.PROCESSOR, 7)
        for span in spans:
            offline, live = expected.get(span.span_id, {}), host.added(span)
            assert names.SCORE in live or names.SCORE not in offline, name
            for key in (names.TRACE_ANOMALOUS, names.ROOT_CAUSE_SPAN_ID):
                assert live.get(key) == offline.get(key), (name, span.name)
