from otel_attribution import analyze
from otel_attribution.schemas import attributes as names
from tests.gateway.harness import Backend, Gateway


def test_real_frameworks_get_the_verdicts_that_analyze_gives(shared, own):
    files = sorted((shared / "data/frameworks").glob("*.jsonl"))
    backend = own(Backend().start())
    gateway = own(Gateway(backend.url, "--max-hold-seconds", 600))
    for file in files:
        for line in file.read_bytes().splitlines():
            gateway.post(line, headers={"Content-Type": "application/json"}).raise_for_status()
    gateway.drain()
    said = {(span.trace_id, span.span_id): span.attributes for span in backend.spans}
    assert len(said) == len(backend.spans)
    reports = analyze(files)
    assert any(report.root_cause for report in reports)
    for report in reports:
        for step in report.steps:
            assert said[report.trace_id, step.span_id][names.SCORE] == step.score
        for run in report.runs:
            cause = said[report.trace_id, run.span_id].get(names.ROOT_CAUSE_SPAN_ID)
            assert cause == (run.root_cause and run.root_cause.span_id)
