"""`graph build`, from each source of events."""

import json
from pathlib import Path

import pytest

from otel_attribution.error_graph.inference import chain_links, load_graph
from otel_attribution.judge.verdicts import JudgeVerdict
from otel_attribution.schemas.report import JudgedError
from tests.error_graph import world
from tests.support.planted import PLANTED, draw, pairs, shuffled, write_labels
from tests.support.scripted_model import Fail
from tests.support.spans import agent, llm, tool
from tests.support.trace_files import healthy_run, otlp_line, write

BOTH = {world.CAUSAL, world.CONFOUNDED}
ORDERED = [{"Rate Limiting": 1, "Resource Abuse": 2}]


@pytest.fixture
def build(graph):
    return lambda *words: graph("build", *words, "--out", "graph.json")


def built():
    return load_graph("graph.json")


def test_labels_with_steps_need_no_traces(build):
    result = build(write_labels(Path("labels.jsonl"), draw(2000)), "--criterion", "bic")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "from 2,000 traces, 6 kept by pruning" in result.stderr
    assert "warning" not in result.stderr
    edges = json.loads(Path("graph.json").read_text())["edges"]
    assert {(e["source"], e["target"]) for e in edges if e["candidate"]} == PLANTED.keys()
    assert {(e["effect"], e["validated"]) for e in edges} == {(None, None)}


def test_only_a_categorys_first_step_counts_however_it_is_spelled(build):
    steps = [("resource abuses", 5), ("rate_limiting", 9), ("RATE LIMITING", 2)]
    errors = [{"category": name, "step": step} for name, step in steps]
    labels = [{"trace_id": f"run-{n}", "errors": errors * (n % 2)} for n in range(12)]
    build(world.write_lines("labels.jsonl", labels))
    assert pairs(built().edges) == {("Rate Limiting", "Resource Abuse")}


def test_labelled_spans_are_ordered_by_their_traces(build):
    _, labels = world.write_runs()
    world.write_lines("labels.jsonl", [one | {"errors": one["errors"][::-1]} for one in labels])
    assert "pass --traces PATH" in build("labels.jsonl").stderr
    assert build("labels.jsonl", "--traces", "runs.jsonl").exit_code == 0
    assert pairs(built().edges) == BOTH


def test_labels_that_miss_their_traces_are_counted_aloud(build):
    _, labels = world.write_runs(16)
    labels[1]["errors"][0]["span_id"] = "f" * 16
    labels[2]["trace_id"] = "e" * 32
    result = build(world.write_lines("labels.jsonl", labels), "--traces", "runs.jsonl")
    assert f"not among the traces: 1, such as {'e' * 32}" in result.stderr
    assert f"not in their trace: 1, such as {'f' * 16}" in result.stderr
    assert "3 of 32 errors count as present but unordered" in result.stderr


@pytest.mark.parametrize("named_inside", [True, False])
def test_a_folder_of_trail_annotations_is_read(build, graph, named_inside):
    for label in world.write_runs()[1]:
        errors = [
            {"category": e["category"].lower(), "location": e["span_id"], "impact": "HIGH"}
            for e in label["errors"]
        ]
        entry = {"trace_id": label["trace_id"]} if named_inside else {}
        text = json.dumps(entry | {"errors": errors, "scores": [{"overall": 2}]}, indent=4)
        file = write(Path("notes", f"{label['trace_id']}.json"), text)
    build("notes", "--traces", "runs.jsonl")
    assert pairs(built().edges) == BOTH
    result = graph("build", "notes", "--traces", "runs.jsonl", "--out", file)
    assert "is also an input" in result.stderr
    assert file.read_text() == text


def test_saved_verdicts_are_read_as_labels(build):
    fields = {"root_cause_span_id": None, "runs": [], "model": "m", "strategy": "all-at-once"}
    fields |= {"taxonomy": "trail", "input_tokens": 1, "output_tokens": 1, "key": "k"}
    verdicts = []
    for spans, label in map(world.record, range(12)):
        steps = [span.span_id for span in spans]
        errors = [
            JudgedError(e["span_id"], steps.index(e["span_id"]), e["category"], "Seen.", 0.9)
            for e in label["errors"]
        ]
        verdicts.append(
            JudgeVerdict(trace_id=label["trace_id"], errors=errors, **fields).model_dump()
        )
    build(world.write_lines("verdicts.jsonl", verdicts))
    assert pairs(built().edges) == BOTH


def out_of_turns():
    top = agent("desk", task="Track it", error="MaxTurnsExceeded: max turns reached")
    ask = llm(top, "Track it", calls={"track": {}})
    return [top, ask, tool(top, "track", {}, error="HTTPError: 429"), llm(top, reply="Again.")]


def test_with_no_labels_the_signals_give_a_graph_and_an_agent_fails_when_it_ends(build):
    runs = [make() for make in (out_of_turns, healthy_run) for _ in range(6)]
    build("--traces", write(Path("runs.jsonl"), "".join(map(otlp_line, runs))))
    assert ("Rate Limiting", "Resource Abuse") in pairs(built().edges)
    assert "built-in signals" in built().provenance[0]


@pytest.fixture
def trace_level(graph):
    """Labels that name no span."""
    labels = [
        label | {"errors": [{"category": e["category"]} for e in label["errors"]]}
        for label in world.write_runs()[1]
    ]
    return world.write_lines("labels.jsonl", labels), "--traces", "runs.jsonl"


def test_a_judge_locates_trace_level_labels_and_resumes_after_a_stop(build, serve, trace_level):
    assert "or pass --judge MODEL" in build(*trace_level).stderr
    words = *trace_level, "--judge", "openai/gpt-4o", "--concurrency", 1
    model = serve(lambda request: Fail(401) if len(model.requests) == 5 else world.script(request))
    stopped = build(*words)
    assert (stopped.exit_code, Path("graph.json").exists()) == (2, False)
    assert "the same command resumes" in stopped.stderr
    assert build(*words).exit_code == 0
    assert len(model.requests) == 9 + 1  # The traces with two errors, and the call that failed.
    assert pairs(built().edges) == BOTH
    assert "Onsets in 9 traces are model-labelled." in built().provenance
    assert world.EMAIL not in str([request.body for request in model.requests])


def test_steps_that_a_judge_invents_place_nothing(build, serve, trace_level):
    serve(lambda _: json.dumps({"first_steps": dict.fromkeys(world.MARKS, 99)}))
    result = build(*trace_level, "--judge", "openai/gpt-4o")
    assert "no usable places for 9 of 9 traces" in result.stderr
    assert result.exit_code == 2


def test_the_taxonomy_is_found_from_the_labels(build):
    build(write_labels(Path("labels.jsonl"), [{"1.3": 1, "FM-3.1": 2}, {}] * 6))
    assert built().taxonomy == "mast"
    assert pairs(built().edges) == {("Step Repetition", "Premature Termination")}


def test_a_users_taxonomy_reaches_live_chains_through_its_trail_leaves(build):
    labels = write_labels(Path("labels.jsonl"), [{"slow db": 1, "Gave Up": 2}, {}] * 6)
    unchecked = build(labels)
    assert "taken as they are" in unchecked.stderr
    assert "use it" not in unchecked.stderr
    own = {"Slow DB": {"trail": "Timeout Issues"}, "Gave Up": {"trail": "Goal Deviation"}}
    assert (
        "use it" in build(labels, "--taxonomy", write(Path("own.json"), {"categories": own})).stderr
    )
    assert pairs(built().edges) == {("Slow DB", "Gave Up")}
    assert pairs(chain_links(built())["Goal Deviation"]) == {("Timeout Issues", "Goal Deviation")}


@pytest.mark.parametrize(
    ("traces", "options", "message"),
    [
        (ORDERED * 4 + [{}] * 5, [], "too little data for a graph: it takes at least 10 traces"),
        (ORDERED * 2 + [{}] * 50, [], "and 2 of 52 have that; add more"),
        ([{}] * 50, [], "the labels list no errors"),
        ([*ORDERED, {"Rate Limitting": 1}] * 6, [], "did you mean 'Rate Limiting'?"),
        (ORDERED * 12, ["--taxonomy", "mast"], "or pass --taxonomy trail"),
        (ORDERED * 12, ["--taxonomy", "trial"], "no taxonomy is called 'trial'"),
        (ORDERED * 12, ["--judge", "openai/gpt-4o"], "pass --traces PATH"),
    ],
)
def test_a_refusal_is_one_line_and_keeps_the_old_graph(build, traces, options, message):
    old = write(Path("graph.json"), "old")
    result = build(write_labels(Path("labels.jsonl"), traces), *options)
    assert (result.exit_code, result.stderr.count("\n"), old.read_text()) == (2, 1, "old")
    assert message in result.stderr


def test_a_small_sample_of_noise_gives_a_warning_and_nothing_to_repair(build, graph):
    result = build(write_labels(Path("labels.jsonl"), shuffled(draw(40))))
    assert "too little data to tell any edge from chance" in result.stderr
    shown = graph("show", "graph.json").stdout
    assert "chance: shuffled events often score as high" in shown
    assert "Repair order" not in shown
