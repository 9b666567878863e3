import subprocess
import sys
from collections import Counter
from copy import deepcopy
from dataclasses import replace
from functools import cache
from random import Random

import pytest

from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.training.synthetic import generate_runs
from otel_attribution.training.synthetic.faults import FAULTS, inject
from otel_attribution.training.synthetic.run_editor import CALL_KINDS
from tests.support.coherence import assert_calls_are_answered, assert_coherent, ungrounded
from tests.support.spans import agent, llm, only_run, tool


@cache
def injections(fault):
    """(original, changed run, step at fault, injection), over apps of every shape."""
    found = []
    for app in range(21):
        runs = generate_runs(8, seed=0, app=app)
        tools = [step for run in runs for step in run.steps if step.kind in CALL_KINDS]
        for seed, run in enumerate(runs):
            if injection := inject(run, fault, Random(f"{app}/{seed}"), tools):
                step = next(s for s in injection.run.steps if s.span_id == injection.span_id)
                found.append((run, injection.run, step, injection))
    assert len(found) > 120
    return found


def same_step(run, step):
    return next(other for other in run.steps if other.span_id == step.span_id)


def calls(run):
    return Counter((s.operator, s.call_digest) for s in run.steps if s.kind in CALL_KINDS)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_changed_run_is_coherent_and_has_no_outcome(fault):
    for original, run, _, injection in injections(fault):
        assert run.steps != original.steps
        assert run.success is None
        assert injection.span_id in injection.span_ids <= {step.span_id for step in run.steps}
        assert_coherent(run)
        assert_calls_are_answered(run)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_original_is_untouched_and_the_seed_fixes_the_fault(fault):
    (run,) = generate_runs(1, seed=0, app=2)
    before = deepcopy(run)
    assert inject(run, fault, Random(1)) == inject(run, fault, Random(1)) is not None
    assert run == before


@pytest.mark.parametrize("fault", sorted(set(FAULTS) - {"invented argument", "swallowed error"}))
def test_a_fault_leaves_no_made_up_value_that_would_reveal_it(fault):
    for _, run, *_ in injections(fault):
        assert ungrounded(run) == set()


def test_a_loop_repeats_a_call_at_least_three_more_times():
    for original, run, step, _ in injections("loop"):
        ((call, extra),) = (calls(run) - calls(original)).items()
        assert call == (step.operator, step.call_digest)
        assert extra >= 3


def test_a_token_blow_up_multiplies_one_count():
    for original, _, step, _ in injections("token blow-up"):
        was = same_step(original, step)
        assert max(step.input_tokens / was.input_tokens, step.output_tokens / was.output_tokens) > 7


def test_a_latency_blow_up_lengthens_one_step_and_no_other_leaf():
    for original, run, step, _ in injections("latency blow-up"):
        parents = {other.parent for other in run.steps}
        for index, (now, was) in enumerate(zip(run.steps, original.steps, strict=True)):
            ratio = (now.end_ns - now.start_ns) / (was.end_ns - was.start_ns)
            assert ratio >= 10 if now is step else index in parents or ratio == 1


def test_a_wrong_tool_takes_the_place_of_one_call():
    for original, run, _, injection in injections("wrong tool"):
        pairs = zip(run.steps, original.steps, strict=True)
        (changed,) = [now for now, was in pairs if now.operator != was.operator]
        assert changed.span_id in injection.span_ids


def test_a_wrong_tool_may_come_from_another_run():
    top = agent("support", task="Cancel order 1234")
    spans = [top, llm(top, calls={"cancel": {"id": 1234}}), tool(top, "cancel", {"id": 1234}, "ok")]
    other = only_run([top, tool(top, "ship", {"id": 9876}, "sent")])
    injection = inject(only_run(spans), "wrong tool", Random(0), other.steps)
    _, caller, call = injection.run.steps
    assert (caller.tool_calls[0].name, call.operator) == ("ship", "ship")
    assert (injection.span_id, injection.span_ids) == (
        caller.span_id,
        {caller.span_id, call.span_id},
    )


def test_a_skipped_step_removes_one_call():
    for original, run, step, _ in injections("skipped step"):
        assert (calls(original) - calls(run)).total() == 1
        assert step.kind == "llm"


def test_an_invented_argument_appears_nowhere_in_the_original():
    for original, run, *_ in injections("invented argument"):
        pairs = zip(run.steps, original.steps, strict=True)
        now, was = next((a, b) for a, b in pairs if a.kind in CALL_KINDS and a.input != b.input)
        assert len(now.input) == len(was.input)
        assert now.call_digest != was.call_digest
        assert all(now.input != step.input for step in original.steps)


def test_a_swallowed_error_is_not_retried_and_does_not_crash_the_run():
    for _, run, step, _ in injections("swallowed error"):
        assert step.failed
        assert not run.crashed
        assert all(s.operator != step.operator for s in run.steps if s.start_ns > step.start_ns)


def test_an_early_stop_ends_an_agent_on_a_plain_answer():
    for original, run, step, _ in injections("early stop"):
        assert same_step(original, step).tool_calls
        assert (step.tool_calls, step.finish_reason) == ((), "stop")
        assert step.output
        assert len(run.steps) < len(original.steps)


@pytest.mark.parametrize("fault", FAULTS)
def test_no_fault_applies_to_a_bare_or_an_open_run(fault):
    (run,) = generate_runs(1, seed=0, app=0)
    assert inject(replace(run, steps=run.steps[:1]), fault, Random(0)) is None
    run.steps[0].end_ns = None
    assert inject(run, fault, Random(0)) is None


def test_faults_apply_to_real_runs_without_inventing_tokens_or_timings(shared, tmp_path):
    subprocess.run([sys.executable, "-B", shared / "tools/corpora.py", tmp_path], check=True)
    files = [*tmp_path.glob("*banking.otlp.jsonl"), *tmp_path.glob("[tw]*.otlp.jsonl")]
    runs = [run for trace in load_traces(files, pytest.fail) for run in trace.runs][::8]
    applied = set()
    for fault in FAULTS:
        for injection in filter(None, (inject(run, fault, Random(0)) for run in runs)):
            assert_coherent(injection.run)
            applied.add(fault)
    assert applied == set(FAULTS) - {"token blow-up", "latency blow-up"}
