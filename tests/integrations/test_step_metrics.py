from otel_attribution.exporters import step_metrics
from otel_attribution.exporters.metrics import RunMetrics
from otel_attribution.exporters.step_metrics import MAX_TOOLS
from tests.integrations.test_alerts import watch
from tests.support.episodes import analysis_of
from tests.support.spans import agent, llm, span, tool


def count(meters, *runs):
    metrics = RunMetrics(watch(), meters.provider)
    for spans in runs:
        metrics(analysis_of(spans))
    found = meters.data().resource_metrics[0].scope_metrics[0].metrics
    return {
        each.name.removeprefix("attribution."): {
            tuple(value for _, value in sorted(point.attributes.items())): point
            for point in each.data.data_points
        }
        for each in found
    }


def values(points):
    return {labels: point.value for labels, point in points.items()}


def test_every_step_of_a_run_is_counted_by_tool_and_outcome(meters):
    top = agent("desk", task="Where is order 7?")
    cut = {"gen_ai.response.finish_reasons": ["length"]}
    spans = [
        top,
        llm(top, "Where is order 7?", "Let me", tokens=(100, 10), attributes=cut),
        tool(top, "search", {"page": 1}, "[]"),
        tool(top, "search", {"page": 2}, error="TimeoutError: slow"),
        tool(top, "search", {"page": 3}, "order 7 has shipped"),
        tool(top, "track", {"id": 7}, "in Lyon"),
        llm(top, reply="It is in Lyon.", tokens=(200, 5)),
    ]
    found = count(meters, spans)
    assert values(found["steps"]) == {
        ("desk", "agent", "ok", ""): 1,
        ("desk", "llm", "ok", ""): 1,
        ("desk", "llm", "cut_off", ""): 1,
        ("desk", "llm", "error", ""): 0,
        ("desk", "tool", "ok", "search"): 1,
        ("desk", "tool", "empty", "search"): 1,
        ("desk", "tool", "error", "search"): 1,
        ("desk", "tool", "ok", "track"): 1,
        ("desk", "tool", "empty", "track"): 0,
        ("desk", "tool", "error", "track"): 0,
    }
    assert values(found["findings"])["desk", "empty_result", "search"] == 1
    tokens = {labels: (point.count, point.sum) for labels, point in found["trace.tokens"].items()}
    assert tokens == {("desk", "input"): (1, 300), ("desk", "output"): (1, 15)}
    assert found["trace.duration"]["desk",].sum == (top.end_ns - top.start_ns) / 1e9
    assert found["steps.duration"]["desk", "tool", "track"].value == 0.005


def test_labels_are_bounded_and_no_step_is_lost(meters, monkeypatch):
    monkeypatch.setattr(step_metrics, "MAX_FINDINGS", 20)
    top = agent("desk")
    found = count(meters, [top, *(tool(top, f"find_{n}", {}, "[]") for n in range(MAX_TOOLS + 9))])
    empty = {key[-1]: n for key, n in values(found["steps"]).items() if "empty" in key}
    assert (len(empty), empty["other"]) == (MAX_TOOLS + 1, 9)
    findings = {key: n for key, n in values(found["findings"]).items() if "empty_result" in key}
    assert (len(findings) <= 21, sum(findings.values())) == (True, MAX_TOOLS + 9)


def test_name_that_a_model_made_up_is_no_label(meters):
    top, name = agent("desk"), "email ann about her diagnosis"
    call = llm(top, calls={name: {}}, attributes={"gen_ai.tool.definitions": '["send"]'})
    found = count(meters, [top, call, tool(top, name, {}, error="KeyError: unknown tool")])
    assert values(found["steps"])["desk", "tool", "error", "unknown_tool"] == 1
    assert "diagnosis" not in str([list(points) for points in found.values()])


def test_cancellations_are_counted_whether_or_not_they_are_failures(meters):
    def cancelled(request):
        top = agent("desk", request, error="CancelledError: ")
        return [request, top, tool(top, "track", error="CancelledError: ")]

    left, late = span("POST /chat"), span("POST /chat", error="TimeoutError: 30 s")
    found = count(meters, cancelled(left), cancelled(late))
    assert values(found["traces.cancelled"]) == {(False,): 1, (True,): 1}
    assert values(found["traces.anomalous"]) == {(): 1}
    assert values(found["steps"])["desk", "tool", "cancelled", "track"] >= 1
