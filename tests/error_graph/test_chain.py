"""Cause and symptom, with no language model."""

import json
import shutil
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode

from otel_attribution import AttributionSpanProcessor, scoring
from otel_attribution._internal.errors import AttributionError
from otel_attribution.analysis import Analyzer
from otel_attribution.attribution.chain import mark_chain
from otel_attribution.error_graph.inference import chain_links
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.scoring.parsed_run import parse_run
from tests.support.planted import edge
from tests.support.spans import agent, llm, tool, trace_of
from tests.support.trace_files import write

DOWN, DENIED = "ConnectionError: no route", "PermissionError: 403"
LINK = ("Service Errors", "Authentication Errors")


@pytest.fixture(scope="module")
def follow():
    """Takes the cause as given, so that these tests do not depend on the ranker."""
    analyzer = Analyzer()

    def follow(spans, cause, category, *edges):
        (analysis,) = analyzer.analyze([trace_of(spans)])
        steps = analysis.report.steps
        for step in steps:
            step.role = step.category = step.caused_by = None
        steps[cause].role, steps[cause].category = "root_cause", category
        links = chain_links(ErrorGraph(edges=list(edges)))
        chain = mark_chain(parse_run(analysis.trace.runs[0]), steps, cause, links)
        ids = [step.span_id for step in steps]
        sources = {i: ids.index(s.caused_by) for i, s in enumerate(steps) if s.role == "downstream"}
        return chain, sources, steps

    return follow


def call(parent, name, arguments=None, **fields):
    return llm(parent, calls={name: arguments or {}}), tool(parent, name, arguments, **fields)


def two_failures():
    top = agent("desk", task="Track it and check the weather")
    return [top, *call(top, "track", error=DOWN), *call(top, "weather", error=DENIED)]


def test_an_invented_value_is_followed_wherever_it_is_used(follow):
    top = agent("desk", task="Refund my order")
    spans = [top, *call(top, "lookup", {"id": 99812}, error="KeyError: not found")]
    spans += call(top, "weather", result="fine")
    spans += call(top, "lookup_refund", {"id": 99812}, result="none")
    chain, sources, _ = follow([*spans, llm(top, reply="No such order.")], 1, "Tool-related")
    assert sources == {2: 1, 3: 2, 5: 1, 6: 1}
    assert chain == (("Tool-related", "Resource Not Found"), False)


def test_a_write_and_an_answer_that_pass_over_a_failure_follow_from_it(follow):
    top = agent("desk", task="Track it and tell me")
    spans = [top, *call(top, "track", error=DOWN), *call(top, "send_mail", result="sent")]
    chain, sources, _ = follow([*spans, llm(top, reply="It arrives today.")], 2, "Service Errors")
    assert sources == {3: 2, 4: 2, 5: 2}
    assert chain.categories == ("Service Errors", "Tool Output Misinterpretation")


def test_a_later_error_that_nothing_ties_to_the_cause_stays_separate(follow):
    chain, sources, steps = follow(two_failures(), 2, "Service Errors")
    assert (chain.categories, sources, steps[4].category) == (("Service Errors",), {3: 2}, None)


@pytest.mark.parametrize(
    ("error", "expected"),
    [("RateLimitError: 429", {4: 2}), ("BadRequestError: context length exceeded", {3: 2})],
)
def test_a_model_calls_failure_follows_from_what_it_read_only_by_overflow(follow, error, expected):
    top = agent("desk", task="Track it")
    spans = [top, *call(top, "track", error=DOWN), llm(top, error=error), llm(top, calls={"a": {}})]
    assert follow(spans, 2, "Service Errors")[1] == expected


def test_a_word_that_the_model_chose_is_no_symptom(follow):
    top = agent("desk", task="Track it")
    spans = [top, *call(top, "track", error=DOWN), *call(top, "search", {"q": "depot"}, result="x")]
    chain, *_ = follow([*spans, llm(top, reply="I could not track it.")], 2, "Service Errors")
    assert chain.categories == ("Service Errors",)


def test_running_out_of_turns_follows_from_a_loop(follow):
    top = agent("desk", task="Track it", error="GraphRecursionError: Recursion limit reached")
    spans = [top, *(s for _ in range(5) for s in call(top, "track", {"a": 1}, result="pending"))]
    assert follow(spans, 8, "Resource Abuse")[1] == {0: 8, 9: 8, 10: 8}


@pytest.mark.parametrize(
    ("fields", "basis"),
    [({}, "(observed, not validated)"), ({"validated": True, "effect": 0.5}, "(validated)")],
)
def test_an_edge_of_the_graph_links_two_errors_and_says_how_sure_it_is(follow, fields, basis):
    chain, sources, steps = follow(two_failures(), 2, LINK[0], edge(*LINK, **fields))
    assert (chain.categories, sources[4]) == (LINK, 2)
    assert steps[4].reason.endswith(basis)
    assert ("not proven" in chain.explain("It failed")) == (not fields)


@pytest.mark.parametrize("fields", [{"validated": False}, {"chance": 0.5}, {"score": 0.3}])
def test_a_rejected_chance_or_weak_edge_links_nothing(follow, fields):
    assert 4 not in follow(two_failures(), 2, LINK[0], edge(*LINK, **fields))[1]


def test_no_edge_links_steps_that_ran_side_by_side(follow):
    spans = two_failures()
    spans[2].end_ns = spans[4].end_ns
    assert follow(spans, 2, LINK[0], edge(*LINK))[1] == {}


def live_attributes(play, model=None):
    """Each span's attributes by its name, with ids turned into names."""
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(AttributionSpanProcessor(exporter, model=model))

    def step(name, children=(), error=None, tool_name=None):
        attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
        if not children:
            attributes = {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": tool_name or name,
            }
            attributes["gen_ai.tool.call.arguments"] = json.dumps({"of": "mine"})
            attributes["gen_ai.tool.call.result"] = "in the depot"
        with provider.get_tracer("app").start_as_current_span(name, attributes=attributes) as span:
            for child in children:
                step(**child)
            if error:
                span.set_status(StatusCode.ERROR, error)

    step(**play)
    provider.shutdown()
    spans = exporter.get_finished_spans()
    names = {f"{span.context.span_id:016x}": span.name for span in spans}
    return {
        span.name: {
            k.removeprefix("attribution."): names.get(v, v) for k, v in span.attributes.items()
        }
        for span in spans
    }


def test_live_spans_carry_the_chain_and_an_independent_error_stays_out_of_it():
    weather = {"name": "forecaster", "children": [{"name": "weather", "error": DENIED}]}
    courier = {"name": "courier", "children": [{"name": "track", "error": DOWN}], "error": DOWN}
    spans = live_attributes({"name": "desk", "children": [weather, courier], "error": DOWN})
    marks = {k: (v.get("role"), v.get("category"), v.get("caused_by")) for k, v in spans.items()}
    assert marks == {
        "track": ("root_cause", "Service Errors", None),
        "courier": ("downstream", "Service Errors", "track"),
        "desk": ("downstream", "Service Errors", "courier"),
        "weather": (None, None, None),
        "forecaster": (None, None, None),
    }
    assert spans["desk"]["chain"] == ("Service Errors",)


def test_a_graph_in_the_bundles_folder_explains_live_spans(tmp_path):
    bundle = shutil.copytree(Path(scoring.__file__).parent / "data" / "default", tmp_path / "own")
    loop = [{"name": f"try {number}", "tool_name": "track"} for number in range(1, 5)]
    others = [{"name": "weather", "error": DENIED}, {"name": "pay", "error": "HTTPError: 429"}]
    play = {"name": "desk", "children": [*loop, *others, {"name": "note"}]}
    own = ErrorGraph(edges=[edge("Resource Abuse", "Rate Limiting")])
    write(bundle / "graph.json", own.model_dump())
    spans = live_attributes(play, bundle)
    assert spans["desk"]["chain"] == ("Resource Abuse", "Rate Limiting")
    assert spans["desk"]["root_cause.summary"].endswith(", not proven)")
    assert (spans["pay"]["caused_by"], spans["weather"].get("role")) == ("try 4", None)
    write(bundle / "graph.json", "{")
    with pytest.raises(AttributionError, match=r"graph\.json"):
        AttributionSpanProcessor(InMemorySpanExporter(), model=bundle)
