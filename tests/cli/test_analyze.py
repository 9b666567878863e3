import gzip
import json
from dataclasses import replace

import pytest

from otel_attribution.otlp import spans_to_json
from tests.support.receiver import HttpReceiver
from tests.support.spans import span
from tests.support.trace_files import crashed_run, healthy_run, ids, otlp_line, read, write

HEALTHY, CRASHED = healthy_run(), crashed_run()
LINES = otlp_line(HEALTHY) + otlp_line(CRASHED)


@pytest.fixture
def traces(tmp_path):
    return write(tmp_path / "traces.jsonl", LINES)


def reports(result):
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def without_verdicts(spans):
    def own(attributes):
        return {k: v for k, v in attributes.items() if not k.startswith("attribution.")}

    by_id = sorted(spans, key=lambda one: (one.trace_id, one.span_id))
    return spans_to_json(replace(one, attributes=own(one.attributes)) for one in by_id)


def test_json_is_one_report_a_trace_and_exits_zero_whatever_it_finds(cli, traces):
    result = cli("analyze", traces, "--json")
    healthy, crashed = reports(result)
    assert (healthy["anomalous"], healthy["root_cause"]) == (False, None)
    assert crashed["root_cause"]["span_id"] == CRASHED[-1].span_id
    assert [step["span_id"] for step in healthy["steps"]] == ids(HEALTHY)
    assert result.stderr == ""


def test_warnings_go_to_stderr_once_and_into_their_trace(cli):
    content = gzip.compress((LINES + otlp_line(HEALTHY[:1])).encode())
    result = cli("analyze", "-", "--json", input=content)
    healthy, crashed = reports(result)
    (warning,) = healthy["warnings"]
    assert warning.startswith("standard input line 3: duplicate span")
    assert (result.stderr, crashed["warnings"]) == (f"warning: {warning}\n", [])


def test_traces_keep_their_order_across_batches(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("otel_attribution.reports.from_files._BATCH_SPANS", 6)
    runs = [healthy_run() for _ in range(5)]
    found = reports(cli("analyze", write(tmp_path / "t", "".join(map(otlp_line, runs))), "--json"))
    assert [report["trace_id"] for report in found] == [run[0].trace_id for run in runs]


def test_the_default_is_a_tree_and_a_summary(cli, traces):
    result = cli("analyze", traces)
    assert ["track" in line for line in result.stdout.splitlines() if "root cause" in line] == [
        True
    ]
    assert "2 runs in 2 traces, 7 steps: 1 flagged" in result.stdout


def test_otlp_out_has_every_span_once_with_its_verdict(cli, tmp_path):
    spans = [*HEALTHY, *CRASHED, span("GET /health", attributes={"raw": b"\0", "n": float("nan")})]
    out = tmp_path / "out.jsonl"
    cli("analyze", write(tmp_path / "in", otlp_line(spans) * 2), "--otlp-out", out)
    written, warnings = read(out)
    assert (without_verdicts(written), warnings) == (without_verdicts(spans), [])
    assert ["attribution.score" in one.attributes for one in written] == [True] * 7 + [False]
    assert written[4].attributes["attribution.root_cause.span_id"] == CRASHED[-1].span_id


def test_analysing_the_output_again_changes_nothing(cli, traces, tmp_path):
    once, twice = tmp_path / "once", tmp_path / "twice"
    first = reports(cli("analyze", traces, "--json", "--otlp-out", once))
    assert reports(cli("analyze", once, "--json", "--otlp-out", twice)) == first
    assert twice.read_text() == once.read_text()


def test_old_verdicts_are_replaced_and_an_apps_own_attributes_kept(cli, tmp_path):
    spans = healthy_run()
    stale = {"attribution.root_cause.agent": "x", "attribution.trace.anomalous": True}
    spans[0].attributes |= stale | {"attribution.campaign": "spring"}
    result = cli("analyze", write(tmp_path / "in", otlp_line(spans)), "--otlp-out", "-")
    attributes = read(write(tmp_path / "out", result.stdout))[0][0].attributes
    assert "attribution.root_cause.agent" not in attributes
    assert attributes["attribution.trace.anomalous"] is False
    assert attributes["attribution.campaign"] == "spring"


def test_unreadable_input_gives_one_line_and_no_output(cli, traces, tmp_path):
    bad = write(tmp_path / "bad.json", "{not json")
    result = cli("analyze", traces, bad, "--json", "--otlp-out", tmp_path / "out")
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert line.startswith(f"error: {bad} line 1: ")
    assert set(tmp_path.iterdir()) == {traces, bad}


@pytest.mark.parametrize("out", ["missing/out.jsonl", "."])
def test_an_unwritable_output_fails_before_any_input_is_read(cli, tmp_path, out):
    result = cli("analyze", tmp_path / "not-there", "--otlp-out", tmp_path / out)
    assert (result.exit_code, result.stderr.startswith("error: cannot write")) == (2, True)


@pytest.mark.parametrize("named", ["itself", "its folder", "a link"])
def test_an_input_is_never_overwritten(cli, traces, tmp_path, named):
    (link := tmp_path / ".link").symlink_to(traces)
    source = {"itself": traces, "its folder": tmp_path, "a link": link}[named]
    result = cli("analyze", source, "--otlp-out", traces)
    assert (result.exit_code, "is also an input" in result.stderr) == (2, True)
    assert traces.read_text() == LINES


def test_endpoint_gets_every_span_once_with_its_verdict(cli, traces):
    with HttpReceiver() as receiver:
        result = cli("analyze", traces, "--json", "--endpoint", receiver.endpoint)
    assert len(reports(result)) == 2
    assert ids(receiver.spans) == ids(HEALTHY + CRASHED)
    assert receiver.spans[-1].attributes["attribution.role"] == "root_cause"
    assert result.stderr == f"sent: 7 spans to {receiver.endpoint}\n"


@pytest.mark.parametrize(
    ("name", "id_key"),
    [
        ("agent_prism/rag_earnings_agent.json", '"spanId"'),
        ("agentevals/helm.json", '"operationName"'),
        ("agentevals/tempo_export_with_batches.json", '"spanId"'),
        ("otlp_spec/trace.json", '"spanId"'),
    ],
)
def test_real_exports_come_out_with_every_span_once(cli, shared, tmp_path, name, id_key):
    source, once, twice = shared / "data/exports" / name, tmp_path / "once", tmp_path / "twice"
    first = reports(cli("analyze", source, "--json", "--otlp-out", once))
    written, warnings = read(once)
    assert (len(written), warnings) == (source.read_text("utf-8").count(id_key), [])
    assert without_verdicts(written) == without_verdicts(read(source)[0])
    second = reports(cli("analyze", once, "--json", "--otlp-out", twice))
    assert [report["steps"] for report in second] == [report["steps"] for report in first]
