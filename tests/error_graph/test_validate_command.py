"""`graph validate`, through real litellm and a model on loopback."""

import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from otel_attribution.error_graph.inference import load_graph
from tests.error_graph import world
from tests.support.scripted_model import Hang, Reply
from tests.support.trace_files import otlp_line, write

INPUTS = "labels.jsonl", "--traces", "runs.jsonl"
COMMAND = "validate", "graph.json", *INPUTS, "--judge", "openai/gpt-4o"
TRUTH = {world.CAUSAL: (True, 1), world.CONFOUNDED: (False, 0)}
CALLS = 2 * 6 * 4  # Edges, traces with each, and stages.


@pytest.fixture(autouse=True)
def runs(graph):
    made, _ = world.write_runs()
    graph("build", *INPUTS, "--out", "graph.json")
    return made


def verdicts(path="graph.json"):
    return {(e.source, e.target): (e.validated, e.effect) for e in load_graph(path).edges}


def stages(model):
    return {world.stage(request.body["messages"]) for request in model.requests}


def test_a_causal_edge_is_kept_and_a_confounded_one_rejected(graph, serve):
    assert [(edge.score, edge.candidate) for edge in load_graph("graph.json").edges] == [
        (1, True)
    ] * 2
    model = serve(world.script)
    result = graph(*COMMAND)
    assert (result.exit_code, result.stdout, verdicts()) == (0, "", TRUTH)
    assert "Language-only: validated (6 disappeared)" in result.stderr
    assert "Goal Deviation: rejected (6 unchanged)" in result.stderr
    assert len(model.requests) == CALLS
    assert "model-labelled by openai/gpt-4o" in load_graph("graph.json").provenance[-1]
    order = graph("show", "graph.json").stdout.partition("Repair order")[2]
    assert order.strip() == "1. Formatting Errors causes Language-only (validated)"


def test_a_live_replay_gives_the_same_verdicts_from_recorded_tool_results(graph, serve):
    model = serve(world.script)
    graph(*COMMAND, "--replay", "tests.error_graph.world:replay", "--out", "tested.json")
    assert verdicts("tested.json") == TRUTH
    assert set(verdicts().values()) == {(None, None)}
    assert stages(model) == {"patch", "output", "compare"}
    prompts = (request.body["messages"][1]["content"] for request in model.requests)
    endings = list(filter(None, (world.block("replayed_ending", prompt) for prompt in prompts)))
    assert ["12 free" in ending for ending in endings] == [True] * 12


def test_the_cap_is_never_passed_and_a_second_run_pays_only_for_the_rest(graph, serve):
    model = serve(lambda request: Reply(world.script(request), tokens=(0, 3000)))
    capped = graph(*COMMAND, "--max-dollars", 1.2)
    assert capped.exit_code == 2
    assert 1 < float(re.search(r"Spent \$([\d.]+)", capped.stderr)[1]) <= 1.2
    assert "spending cap of $1.2" in capped.stderr
    assert "the same command resumes" in capped.stderr
    assert verdicts() == {world.CAUSAL: (True, 1), world.CONFOUNDED: (None, None)}
    paid = len(model.requests)
    resumed = graph(*COMMAND)
    assert (resumed.exit_code, verdicts(), len(model.requests)) == (0, TRUTH, CALLS)
    assert f"Took {paid} answers from graph.json.journal" in resumed.stderr


def test_ctrl_c_does_not_wait_for_a_hung_call_and_loses_no_answer(graph, serve):
    model = serve(lambda request: Hang() if len(model.requests) > 10 else world.script(request))
    before = Path("graph.json").read_text()
    with subprocess.Popen(
        [sys.executable, "-m", "otel_attribution", *("graph", *COMMAND), "--concurrency", "2"],
        stderr=subprocess.DEVNULL,
        # A test runner in the background ignores the signal, and its children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            model.wait_for(12, timeout=240)
            process.send_signal(signal.SIGINT)
            assert process.wait(90) == 130
        finally:
            process.kill()
    assert Path("graph.json").read_text() == before
    model = serve(world.script)
    graph(*COMMAND)
    assert (verdicts(), len(model.requests)) == (TRUTH, CALLS - 10)


def test_a_model_that_answers_in_prose_decides_nothing(graph, serve):
    serve(lambda _: "Happy to help!")
    result = graph(*COMMAND, "--per-edge", 3)
    assert "too few confirmed patches (3 without a usable reply)" in result.stderr
    assert set(verdicts().values()) == {(None, None)}


def test_traces_without_text_cost_nothing(graph, serve, runs):
    kept = ("gen_ai.operation.name", "gen_ai.agent.name", "gen_ai.tool.name")
    bare = [
        replace(span, attributes={k: v for k, v in span.attributes.items() if k in kept})
        for run in runs
        for span in run
    ]
    write(Path("runs.jsonl"), otlp_line(bare))
    model = serve(world.script)
    assert "turn on content capture" in graph(*COMMAND).stderr
    assert not model.requests


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--replay", "agent"], "write it as module:function"),
        (
            ["--replay", "tests.error_graph.world:absent"],
            "cannot load tests.error_graph.world:absent",
        ),
        (["--out", "labels.jsonl"], "is also an input"),
        (["--max-dollars", "nan"], "give an amount"),
        (["--max-dollars", "0.001"], "raise the cap"),
    ],
)
def test_bad_options_are_explained_before_any_call(graph, serve, options, message):
    model = serve(world.script)
    result = graph(*COMMAND, *options)
    assert (result.exit_code, model.requests) == (2, [])
    assert message in result.stderr
