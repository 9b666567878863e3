import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_attribution.reports.clusters.headings import heading
from otel_attribution.reports.clusters.members import Member
from otel_attribution.reports.clusters.timeline import MAX_PERIODS, Timeline
from otel_attribution.schemas.episode import Episode, Execution
from tests.support.episodes import episode, episodes_of, lines, run_command
from tests.support.spans import agent, llm, outcome, tool
from tests.support.trace_files import crashed_run

TOOLS = ["pay", "read", "get-2", "list", "send"]
TEMPLATES = [
    "{n}th identical call to {tool}",
    "{tool} raised KeyError",
    "{tool} raised TimeoutError",
    "{tool} raised TimeoutError, which ended the run",
    "took {n} times as long",
    "took {n} times as long; then {tool} raised KeyError",
    "",
]


def member(summary, tool_name="lookup", mode="Loop"):
    made = episode(0, mode)
    made.failure_annotation.human_interpretable_summary = summary or None
    made.execution_trace[0].action = tool_name
    return Member.of(made)


def readings(text):
    """A pattern for every statement that a heading allows, with each range's ends."""
    ranges = []

    def as_range(match):
        ranges.append((int(match[1]), int(match[3])))
        return rf"(\d+){match[2] or ''}"

    text = re.sub(r"(\d+)(th)? to (\d+)(?:th)?", as_range, text)
    text = re.sub(r"one of \d+ (tools|kinds of failure)", ".+", text)
    listed = r"(?:[\w-]+, )?[\w-]+ or [\w-]+"
    return re.sub(listed, lambda m: f"(?:{'|'.join(re.split(', | or ', m[0]))})", text), ranges


@given(
    st.lists(
        st.tuples(st.integers(4, 120), st.sampled_from(TOOLS), st.sampled_from("ABCDE")),
        min_size=1,
    ),
    st.lists(st.sampled_from(TEMPLATES), min_size=1, max_size=2),
)
def test_a_heading_is_true_of_every_member(values, templates):
    members = [
        member(templates[index % len(templates)].format(n=n, tool=name), name, mode)
        for index, (n, name, mode) in enumerate(values)
    ]
    pattern, ranges = readings(heading(members))
    for each in members:
        facts = [each.summary or "", f"{each.mode} at {each.place}", f"{each.mode} in {each.agent}"]
        match = next(filter(None, (re.match(f"{pattern}($|[,;] )", f) for f in facts)), None)
        assert match, (pattern, facts)
        figures = match.groups()[:-1]
        assert all(low <= int(n) <= high for n, (low, high) in zip(figures, ranges, strict=True))


@pytest.mark.parametrize(
    ("summaries", "expected"),
    [
        (["4th call to pay", "4th call to pay"], "4th call to pay"),
        (["4th call to pay", "4th call to read"], "4th call to pay or read"),
        ([f"4th call to {name}" for name in TOOLS], "4th call to one of 5 tools"),
        ([f"took {n} s" for n in ("9.5", "1,200", "80", "11")], "took 9.5 to 1,200 s"),
        (["stated 1 value", "stated 2 values"], "stated 1 or 2 values"),
        (["pay failed, which ended the run", "pay failed"], "pay failed"),
        (["it was slow", "it was wrong"], "Loop at tool lookup in desk"),
        (["4th call to pay", "read failed"], "Loop in desk"),
    ],
)
def test_a_heading_keeps_what_the_summaries_share(summaries, expected):
    named = [next((name for name in TOOLS if name in text.split()), "lookup") for text in summaries]
    assert heading(list(map(member, summaries, named))) == expected


@given(st.lists(st.datetimes(datetime(1971, 1, 1), datetime(9998, 1, 1), timezones=st.just(UTC))))
def test_a_timeline_holds_every_time_in_few_periods(times):
    if timeline := Timeline.of(times):
        assert sum(timeline.totals) == len(times)
        assert len(timeline.totals) <= MAX_PERIODS
        assert timeline.totals[0]
        assert timeline.totals[-1]
    else:
        assert not times


def dated(number, signal, hours):
    made = episode(number, signal)
    made.timestamp = datetime(2026, 3, 1, 8, 30, tzinfo=UTC) + timedelta(hours=hours)
    made.failure_annotation.root_cause_step = 2
    made.execution_trace = [
        Execution(step=step, action="chat", kind="llm", agent="desk", input_tokens=tokens)
        for step, tokens in enumerate([100, 20, 3], 1)
    ]
    made.failure_annotation.signal, made.failure_annotation.advice = signal, f"Stop {signal}."
    return made


def summary_of(episodes):
    return json.loads(run_command("cluster", "-", "--json", input=lines(episodes)).stdout)


DATED = [dated(0, "a", 0), dated(1, "b", 2), dated(2, "b", 7), dated(3, "b", 7.2)]


def test_an_issue_has_its_sightings_its_rate_its_cost_and_its_advice():
    found = summary_of(DATED)
    assert found["timeline"] == {
        "start": "2026-03-01T08:00:00+00:00",
        "period_seconds": 3600,
        "totals": [1, 0, 1, 0, 0, 0, 0, 2],
    }
    issue = found["issues"][0]
    assert found["groups"][0]["issues"] == {issue["issue"]: 3}
    assert (issue["first_seen"], issue["last_seen"]) == (
        "2026-03-01T10:30:00+00:00",
        "2026-03-01T15:42:00+00:00",
    )
    assert issue["counts"] == [0, 0, 1, 0, 0, 0, 0, 2]
    assert (issue["wasted_tokens"], issue["tokens"], issue["advice"]) == (69, 369, {"Stop b.": 3})


def test_the_terminal_says_what_a_rate_is_out_of():
    text = run_command("cluster", "-", input=lines(DATED)).stdout
    assert "not a share of all runs" in " ".join(text.split())
    assert (
        "   Seen     first 2026-03-01 10:30:00, last 2026-03-01 15:42:00 UTC\n"
        "   Rate     ··▄····▇ up to 2 per hour\n"
        "   Wasted   69 of the 369 tokens in these runs\n"
        "   Advice   Stop b.\n"
    ) in text


def test_missing_times_and_tokens_are_not_made_up():
    stamps = [None, "0001-01-01T00:00:00Z", "2026-03-01T10:00:00", "2026-03-01T13:00:00+02:00"]
    episodes = [
        Episode.model_validate(episode(n).to_dict() | {"timestamp": stamp})
        for n, stamp in enumerate(stamps)
    ]
    (issue,) = summary_of(episodes)["issues"]
    assert (issue["size"], sum(issue["counts"]), issue["wasted_tokens"]) == (4, 2, None)
    assert (issue["first_seen"][11:16], issue["last_seen"][11:16]) == ("10:00", "11:00")
    assert summary_of(episodes[:2])["timeline"] is None


def test_guesses_come_last_and_episodes_without_a_cause_have_no_issue():
    guesses = [dated(n, "none", 0) for n in range(10, 15)]
    bare = Episode(episode_id="x", task={}, evaluation={})
    found = summary_of([*guesses, *DATED, bare])
    assert [issue["signal"] for issue in found["issues"]] == ["b", "a", "none"]
    assert "cause is a guess" in run_command("cluster", "-", input=lines(guesses)).stdout


def looping():
    top = agent("desk")
    return [top, *(tool(top, "locate", {"id": 7}, "in transit") for _ in range(9))]


def misasking():
    top = agent("desk", task="Refund my order", events=[outcome(False)])
    call = llm(top, "Refund my order", calls={"refund": {"id": "A-99812"}})
    invalid = "Error: invalid id"
    return [top, call, tool(top, "refund", {"id": "A-99812"}, invalid), llm(top, reply="Sorry.")]


def unexplained():
    top = agent("desk", task="Say hello", events=[outcome(False)])
    return [top, llm(top, "Say hello", "Hello.")]


@pytest.mark.parametrize("make", [crashed_run, looping, misasking, unexplained])
def test_an_episode_without_an_issue_id_gets_the_one_that_its_run_would(make):
    (new,) = episodes_of(make(), include_text=False)
    stored = new.to_dict()
    expected = [stored["failure_annotation"].pop(key) for key in ("issue", "signal", "advice")]
    old = Member.of(Episode.model_validate(stored))
    assert [old.issue, old.signal, old.advice] == expected
