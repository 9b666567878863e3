import sys

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sklearn.metrics import adjusted_rand_score

from otel_attribution.demo.app import new_provider, play
from otel_attribution.demo.pipeline import BUNDLE
from otel_attribution.demo.script import FAULTS
from otel_attribution.episodes.building import build_episodes
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.reports.clusters import grouping
from otel_attribution.reports.clusters.groups import cluster_episodes
from otel_attribution.schemas.episode import Episode
from otel_attribution.schemas.steps import Outcome
from tests.support.episodes import analyzer, episode, episodes_of
from tests.support.spans import agent, outcome, tool, trace_of


def members(episodes):
    groups = cluster_episodes(episodes).groups
    return [[member.episode_id for member in group.members] for group in groups]


def sizes(episodes):
    return list(map(len, members(episodes)))


@pytest.mark.parametrize("include_text", [True, False])
def test_the_demos_fault_kinds_are_recovered(include_text):
    exporter, model = InMemorySpanExporter(), analyzer(BUNDLE)
    tracer = new_provider(SimpleSpanProcessor(exporter), seed=0).get_tracer("app")
    kinds, episodes = {}, []
    for seed, fault in enumerate(FAULTS * 15, 500):
        kinds[play(tracer, fault, seed).trace_id] = fault
        trace = trace_of(map(from_sdk, exporter.get_finished_spans()))
        trace.runs[0].outcome = Outcome(success=False)  # So that none drops out undetected.
        (analysis,) = model.analyze([trace])
        episodes += build_episodes(analysis, model.bundle.extractor.vae, include_text=include_text)
        exporter.clear()
    groups = cluster_episodes(episodes).groups
    pairs = [(kinds[member.trace_id], group.number) for group in groups for member in group.members]
    assert len(pairs) == len(kinds)
    assert adjusted_rand_score(*zip(*pairs, strict=True)) >= 0.8


def test_crashes_are_grouped_by_their_error_and_not_by_their_tool():
    episodes = []
    for error in ["HTTPError: 429"] * 3 + ["HTTPError: 401"] * 2:
        top = agent("desk", error=error)
        episodes += episodes_of([top, tool(top, "abcde"[len(episodes)], error=error)])
    groups = cluster_episodes(episodes).groups
    assert [g.modes for g in groups] == [{"Rate Limiting": 3}, {"Authentication Errors": 2}]


def test_failures_without_evidence_are_grouped_by_what_they_share():
    runs = [("billing", "refund my order")] * 3 + [("poet", "translate this sonnet")] * 2
    tops = [agent(name, task=task, events=[outcome(False)]) for name, task in runs]
    assert sizes(each for top in tops for each in episodes_of([top])) == [3, 2]


@pytest.mark.parametrize(
    ("signals", "expected"),
    [("", []), ("a", [1]), ("aa", [2]), ("ab", [1, 1]), ("a" * 50, [50]), ("abbcbc", [3, 2, 1])],
)
def test_any_number_of_episodes_is_grouped(signals, expected):
    assert sizes(episode(n, signal) for n, signal in enumerate(signals)) == expected


def test_a_rare_fault_outside_the_sample_gets_its_own_group(monkeypatch):
    monkeypatch.setattr(grouping, "SAMPLE", 10)
    signals = "a" * 200 + "b" * 100 + "ccd"
    assert sizes(episode(n, signal) for n, signal in enumerate(signals)) == [200, 100, 2, 1]


def test_order_and_repeats_change_nothing():
    episodes = [episode(n, signal) for n, signal in enumerate("abcabc")]
    assert members(episodes) == members(episodes[::-1] * 2) == [["0", "3"], ["1", "4"], ["2", "5"]]


@pytest.mark.parametrize("other", [("v2", [0.0, 1.0]), ("v1", [1.0, 0.0, 0.0])])
def test_embeddings_of_different_encoders_are_not_compared(other):
    episodes = [
        episode(n, embeddings={"task_embedding": vector, "versions": {"task_embedding": version}})
        for n, (version, vector) in enumerate([("v1", [1.0, 0.0]), other] * 2)
    ]
    clustering = cluster_episodes(episodes)
    assert [group.size for group in clustering.groups] == [4]
    assert "task_embedding comes from 2 encoders" in clustering.notes[0]


def test_other_writers_episodes_are_grouped_by_their_labels():
    episodes = [
        Episode(episode_id=str(n), task={}, evaluation={"failure_mode_label": label})
        for n, label in enumerate(["stale", "omitted", "stale", None])
    ]
    assert members(episodes) == [["0", "2"], ["1"], ["3"]]


def test_many_distinct_labels_stay_apart():
    episodes = [
        Episode(episode_id=str(n), task={}, evaluation={"failure_mode_label": f"mode {n}"})
        for n in range(100)
    ]
    assert sizes(episodes) == [1] * 100


def test_a_group_is_described_by_what_most_of_it_shares():
    summaries = ["odd one", *(f"took {n} times as long" for n in range(4))]
    slow = [
        episode(n, "latency", f"task {n // 2}", summary, model=f"m{n % 2}", service_version="2")
        for n, summary in enumerate(summaries)
    ]
    others = [episode(f"x{version}", service_version=version) for version in "12"]
    group = cluster_episodes(slow + others).groups[0]
    assert (group.size, group.cause, group.heading) == (5, "tool", "latency at tool lookup in desk")
    assert group.places == {"tool lookup in desk": 5}
    (shared,) = group.shared_state
    assert (shared.field, shared.count, shared.count_elsewhere) == ("service_version", 5, 1)
    assert [member.task for member in group.examples] == ["task 0", "task 1", "task 2"]


def test_without_scikit_learn_it_groups_by_mode_and_gives_a_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.cluster", None)
    clustering = cluster_episodes(episode(n, signal) for n, signal in enumerate("aba"))
    assert [group.modes for group in clustering.groups] == [{"a": 2}, {"b": 1}]
    assert "pip install 'otel-attribution[train]'" in clustering.notes[0]
