"""What a different mix of tasks does and does not excuse, on summaries, which cost no analysis."""

from collections import Counter
from random import Random

import pytest

from otel_attribution.comparison.report import compare_runs
from otel_attribution.comparison.summaries import Activity, Call, RunSummary, Subject

SIZE = 80
SHOP = [
    "What is the state of invoice {}?",
    "Please cancel my order {}",
    "Track the parcel with number {}",
    "I want a refund for purchase {}",
]
TRAVEL = ["Book a flight to Rome, seat {}", "Find hotels near gate {}"]
POLITE = "Answer the customer politely and cite the policy. Question: "


def window(tasks=SHOP, opening="", tokens=500, crashes=0.0, agent="desk", size=SIZE, prompt=True):
    """Without `prompt`, a run that crashes records no task."""
    rng, runs = Random(0), []
    for n in range(size):
        crashed = rng.random() < crashes
        task = opening + tasks[n % len(tasks)] if prompt or not crashed else ""
        calls, signals = [Call(None, tokens + n % 7)], Counter(["crash"] * crashed)
        subjects = Subject("agent", agent), Subject("model", agent, "large")
        activities = {subject: Activity(calls, signals) for subject in subjects}
        activities[Subject("tool", agent, agent)] = Activity([Call(None)])
        runs.append(RunSummary("", "", 0, agent, task, None, False, None, activities, True))
    return runs


def compared(before, after, dated=False):
    """Order numbers rise from run to run."""
    for windows_runs, is_after in ((before, False), (after, not dated)):
        Random(1).shuffle(windows_runs)
        for run in windows_runs:
            run.after = is_after
    for n, run in enumerate(before + after):
        run.trace_id = run.conversation = str(n)
        run.start_ns, run.task = (n + 1) * 10**9, run.task.format(1900 + n)
    return compare_runs(before + after, ["input"] if dated else ["before", "after"])


def found(comparison):
    return [(change.what, change.regression) for change in comparison.changes]


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_missing_task_is_not_another_task(share):
    comparison = compared(window(), window(crashes=share, prompt=False))
    assert found(comparison) == [("crash", True)]


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("", POLITE),
        ("Answer the question.\n", "Think step by step, then reply.\n"),
        ("Today is Monday, 2 March.\n", "Today is Friday, 3 April.\n"),
        ("", "Keep to the rules of the shop at all times. " * 20),
    ],
    ids=["numbers", "added", "reworded", "date", "long"],
)
def test_templates_dates_and_numbers_are_not_another_mix(old, new, dated):
    comparison = compared(window(opening=old), window(opening=new, tokens=700), dated)
    assert found(comparison) == [("input_tokens", True)]


def test_dates_that_vary_within_a_window_are_not_another_mix():
    def days(*names, **options):
        return [run for day in names for run in window(opening=f"{day}: ", size=40, **options)]

    comparison = compared(days("Monday", "Tuesday"), days("Friday", "Sunday", tokens=700))
    assert found(comparison) == [("input_tokens", True)]


def test_a_new_template_of_one_agent_is_not_another_mix():
    before = window() + window(TRAVEL, agent="travel")
    after = window(opening=POLITE, tokens=700) + window(TRAVEL, agent="travel")
    assert found(compared(before, after)) == [("input_tokens", True)]


@pytest.mark.parametrize("opening", ["", "Customer message:\n", "Keep to the rules.\n" * 40])
def test_another_mix_excuses_what_such_tasks_showed_before(opening):
    def mix(hard):
        costly = window(TRAVEL, opening, tokens=3000, crashes=0.8, size=hard)
        return window(opening=opening, size=100 - hard) + costly

    changes = found(compared(mix(20), mix(80)))
    assert sorted(changes) == [("crash", False), ("input_tokens", False), ("task_mix", False)]


@pytest.mark.parametrize(
    ("after", "change"),
    [
        ({"crashes": 0.4}, ("crash", True)),
        ({"tokens": 1100}, ("input_tokens", True)),
        ({"tokens": 700}, ("input_tokens", False)),
    ],
)
def test_tasks_never_seen_before_excuse_only_a_moderate_rise(after, change):
    assert change in found(compared(window(), window(TRAVEL, **after)))


@pytest.mark.parametrize("dated", [False, True])
@pytest.mark.parametrize("others", [0, SIZE])
def test_a_new_agent_that_crashes_is_a_regression(others, dated):
    after = window(size=others) + window(TRAVEL, agent="travel", crashes=1, size=30)
    first = compared(window(), after, dated).changes[0]
    assert (first.what, first.agent, first.regression) == ("crash", "travel", True)
    assert "up from 0% in the agents before it" in first.summary


def test_a_new_agent_that_crashes_as_often_as_the_old_one_is_no_regression():
    assert not compared(window(crashes=0.3), window(crashes=0.3, agent="concierge")).regressed


def test_a_new_agents_crashes_are_told_even_if_too_few_to_test():
    comparison = compared(window(), window() + window(agent="travel", crashes=1, size=2))
    assert "these agents are new: travel (2 of 2 runs crashed)" in str(comparison)
