"""A refit does not learn an incident, and does learn what a deploy added or what lasts."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from otel_attribution.training.examples import Example, LabeledRun, OldVerdict
from otel_attribution.training.incidents import STEADY_DAYS, foreign_tool_runs, set_aside_costly
from otel_attribution.training.trouble import WorseRunsError
from tests.support.shop import cause, fitted, reports, shop_run

DAY_NS = 86_400 * 10**9
PURGE = ("purge_members", {"all": True})


def day_of(factors, day=0, is_flagged=False, column=1):
    """200 runs, with the cost of those in `factors` multiplied."""
    held_out = []
    for place in range(200):
        usage = np.zeros((1, 3))
        usage[0, column] = np.log(factors.get(place, 1))
        parsed = SimpleNamespace(steps=[SimpleNamespace(start_ns=day * DAY_NS + place)])
        prepared = SimpleNamespace(parsed=parsed, vae_inputs=SimpleNamespace(usage=usage))
        example = Example(prepared, None, {}, old=OldVerdict(is_flagged and place in factors))
        features = SimpleNamespace(prepared=prepared, excess=usage)
        held_out.append(SimpleNamespace(example=example, features=features))
    return held_out


def refit(held_out, highs=None):
    """The reasons for the runs that are set aside, and what the next refit is told."""
    for each in held_out:
        each.example.set_aside = ""
    highs = set_aside_costly(held_out, highs or {}, lambda _: True)
    return [each.example.set_aside for each in held_out if each.example.set_aside], highs


@pytest.mark.parametrize("count", [1, 6, 20])
@pytest.mark.parametrize(("column", "reason"), [(1, "output_tokens"), (2, "latency")])
def test_a_group_past_a_wide_gap_is_set_aside(count, column, reason):
    assert refit(day_of(dict.fromkeys(range(count), 40), column=column))[0] == [reason] * count


def test_a_large_minority_throughout_the_recording_is_normal_unless_the_old_bundle_flags_it():
    heavy = dict.fromkeys(range(0, 200, 12), 40)
    assert not refit(day_of(heavy))[0]
    assert len(refit(day_of(heavy, is_flagged=True))[0]) == len(heavy)


def test_an_action_that_is_always_heavy_is_normal():
    held_out = day_of(dict.fromkeys(range(6), 40))
    for each in held_out:
        each.features.excess = np.zeros((1, 3))
    assert not refit(held_out)[0]


def test_a_flagged_run_that_is_not_extreme_stays():
    assert not refit(day_of({0: 3, 1: 3, 2: 3})[:3] + day_of({0: 4}, is_flagged=True))[0]


@pytest.mark.parametrize("keeps_recording", [True, False])
def test_heavy_runs_are_learned_once_they_last_but_a_worse_incident_is_not(keeps_recording):
    held_out, highs, counts = [], {}, []
    for day in range(STEADY_DAYS):
        today = day_of(dict.fromkeys(range(6), 10) | {9: 400}, day, is_flagged=True)
        held_out = held_out * keeps_recording + today
        _, highs = refit(held_out, highs)
        counts.append(sum(bool(each.example.set_aside) for each in today))
    assert counts == [7] * (STEADY_DAYS - 1) + [1]


def test_an_incident_is_not_learned_by_staying_in_the_recording():
    held_out, highs = day_of(dict.fromkeys(range(6), 40), is_flagged=True), {}
    for day in range(1, 2 * STEADY_DAYS):
        held_out += day_of({}, day)
        reasons, highs = refit(held_out, highs)
        assert len(reasons) == 6


@pytest.mark.parametrize(("days", "count"), [(STEADY_DAYS - 1, 12), (STEADY_DAYS, 0)])
def test_new_tools_are_learned_in_an_app_that_calls_some_every_day(days, count):
    examples = [each.example for day in range(days) for each in day_of({}, day)]
    for place, example in enumerate(examples):
        if place % 200 < 3:
            example.old = OldVerdict(new_tools=frozenset({f"tool_{place}"}))
    assert len(foreign_tool_runs(examples)) == count


def offer(*tools):
    return json.dumps([{"name": name} for name in ("get_order", *tools)])


@pytest.fixture(scope="module")
def runs():
    return [shop_run(number, offered=offer()) for number in range(30)]


@pytest.fixture(scope="module")
def old(runs):
    return fitted(runs)


def test_a_scheduled_refit_sets_aside_what_the_old_bundle_flags_and_still_flags_it(runs, old):
    faults = [{"tokens": 800}] * 4 + [{"extra": PURGE, "offered": offer()}] * 3
    added = [shop_run(100 + number, **fault) for number, fault in enumerate(faults)]
    new = fitted(runs + added, no_worse_than=old)
    reasons = [reason for _, reason in new.manifest.provenance.set_aside]
    assert reasons == ["output_tokens"] * 4 + ["new_tool"] * 3
    assert list(map(cause, reports(new, added[3:5]))) == [(1, "output_tokens"), (4, "new_tool")]
    assert new.manifest.calibration.daily_highs["output_tokens.peak"]


@pytest.mark.parametrize(
    ("count", "offered", "success", "is_learned"),
    [
        (3, None, None, False),
        (10, None, None, True),
        (1, offer(PURGE[0]), None, True),
        (1, offer(), True, True),
    ],
)
def test_a_new_tool_is_learned_if_it_is_common_newly_on_offer_or_labelled(
    runs, old, count, offered, success, is_learned
):
    added = [LabeledRun(shop_run(n, extra=PURGE, offered=offered), success) for n in range(count)]
    new = fitted(runs[:16] + added, no_worse_than=old)
    assert (PURGE[0] in new.manifest.known_names.tools) is is_learned


def test_many_calls_to_a_tool_that_is_not_on_offer_keep_the_old_bundle(old):
    with pytest.raises(WorseRunsError, match="100% have a call to a new tool that was not on"):
        fitted([shop_run(n, extra=PURGE, offered=offer()) for n in range(16)], no_worse_than=old)


def test_far_fewer_runs_keep_the_old_bundle_unless_they_support_the_rate(runs, old):
    with pytest.raises(WorseRunsError, match="on 30 healthy runs and these are only 10"):
        fitted(runs[:10], no_worse_than=old)
    assert fitted(runs[:10], rate=0.1, no_worse_than=old).manifest.provenance.healthy_runs == 10
