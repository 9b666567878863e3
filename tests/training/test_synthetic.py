from collections import Counter
from itertools import pairwise

import pytest

from otel_attribution.schemas.steps import StepKind
from otel_attribution.training.synthetic import generate_runs
from tests.support.coherence import assert_calls_are_answered, assert_coherent, ungrounded


@pytest.fixture(scope="module")
def runs():
    return generate_runs(1000, seed=0)


def depth(run):
    depths = []
    for step in run.steps:
        depths.append(1 + depths[step.parent] if step.parent >= 0 else 0)
    return max(depths)


def operators(runs):
    return {step.operator for run in runs for step in run.steps}


def test_the_seed_fixes_the_runs():
    assert generate_runs(30, seed=1) == generate_runs(30, seed=1) != generate_runs(30, seed=2)
    assert generate_runs(0, seed=1) == []


def test_an_app_keeps_its_names_across_seeds_and_differs_from_another():
    first, second = generate_runs(100, seed=1, app=3), generate_runs(100, seed=2, app=3)
    assert operators(first) == operators(second) != operators(generate_runs(100, seed=1, app=4))
    assert {run.task for run in first}.isdisjoint(run.task for run in second)


def test_runs_are_successful_coherent_and_marked(runs):
    for run in runs:
        assert run.synthetic
        assert run.success
        assert_coherent(run)
        assert_calls_are_answered(run)


def test_models_use_only_values_that_they_were_shown(runs):
    assert set().union(*map(ungrounded, runs)) == set()


def test_runs_vary_in_depth_kind_and_name(runs):
    assert set(map(depth, runs)) >= {1, 2, 3, 4, 5}
    assert {step.kind for run in runs for step in run.steps} == set(StepKind)
    assert len(operators(runs)) > 300


def test_runs_hold_what_only_looks_like_a_fault(runs):
    steps = [step for run in runs for step in run.steps]
    assert any(len(step.tool_calls) > 1 for step in steps)
    assert any("cursor" in (step.input or "") for step in steps)
    calls = Counter((s.operator, s.call_digest) for s in steps if s.kind is StepKind.TOOL)
    assert any(count >= 4 and "job" in name.lower() for (name, _), count in calls.items())


def test_every_error_is_retried_with_success(runs):
    errors = [(run, step) for run in runs for step in run.steps if step.failed]
    assert errors
    for run, step in errors:
        later = [s for s in run.steps if s.start_ns > step.end_ns and not s.failed]
        assert step.recovered
        assert (step.operator, step.input) in {(s.operator, s.input) for s in later}


def test_only_model_calls_have_tokens_and_their_input_grows(runs):
    for run in runs:
        chats = [step for step in run.steps if step.kind is StepKind.LLM]
        assert chats == [step for step in run.steps if step.input_tokens and step.output_tokens]
        for earlier, later in pairwise(chats):
            assert earlier.parent != later.parent or earlier.input_tokens < later.input_tokens
