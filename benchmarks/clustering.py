"""How well `cluster` recovers known kinds of fault, and how it scales.

    python benchmarks/clustering.py

The grouping's weights were chosen on seeds below 100 and synthetic app 3, which are not used here.
"""

import json
import time
from collections.abc import Iterator
from random import Random
from statistics import median

from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sklearn.metrics import adjusted_rand_score

from otel_attribution.analysis import Analyzer
from otel_attribution.demo import app, script
from otel_attribution.demo.pipeline import BUNDLE
from otel_attribution.episodes.building import build_episodes
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.sdk import from_sdk
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.reports.clusters.groups import cluster_episodes
from otel_attribution.schemas.episode import Episode
from otel_attribution.schemas.steps import Outcome, Run, StepKind, Trace
from otel_attribution.training.synthetic import faults, generate_runs

SEEDS = range(2000, 7000, 1000)
RUNS_PER_FAULT = 20

Faulty = Iterator[tuple[str, Run]]


def demo_run(scenario: str, seed: int) -> Run:
    exporter = InMemorySpanExporter()
    app.play(app.new_provider(SimpleSpanProcessor(exporter)).get_tracer("app"), scenario, seed)
    return build_trace(parse_span(from_sdk(span)) for span in exporter.get_finished_spans()).runs[0]


def scripted(seed: int) -> Faulty:
    for fault in script.FAULTS:
        yield from ((fault, demo_run(fault, seed + n)) for n in range(RUNS_PER_FAULT))


def injected(runs: list[Run], seed: int) -> Faulty:
    rng = Random(seed)
    tools = [step for run in runs for step in run.steps if step.kind is StepKind.TOOL]
    for fault in faults.FAULTS:
        for run in rng.sample(runs, RUNS_PER_FAULT):
            if injection := faults.inject(run, fault, rng, tools):
                yield fault, injection.run


def injected_into_demo(seed: int) -> Faulty:
    return injected([demo_run(script.HEALTHY, seed + n) for n in range(40)], seed)


def injected_into_new_app(seed: int) -> Faulty:
    return injected(generate_runs(40, seed, app=seed), seed)


def episodes_of(faulty: Faulty, analyzer: Analyzer) -> list[tuple[str, Episode]]:
    """Every run is reported as failed, so that the faults that are hard to detect count too."""
    found = []
    for number, (fault, run) in enumerate(faulty):
        run.outcome = Outcome(success=False)
        (analysis,) = analyzer.analyze([Trace(f"{number:032x}", [run])])
        (episode,) = build_episodes(analysis, analyzer.bundle.extractor.vae, include_text=True)
        found.append((fault, episode))
    return found


def measure(pairs: list[tuple[str, Episode]]) -> tuple[float, float, int]:
    kinds, episodes = zip(*pairs, strict=True)
    groups = cluster_episodes(episodes).groups
    numbers = {member.episode_id: group.number for group in groups for member in group.members}
    annotations = [episode.failure_annotation for episode in episodes]
    rule = [f"{each.primary_failure_mode}/{each.suspected_cause}" for each in annotations]
    found = [numbers[episode.episode_id] for episode in episodes]
    return adjusted_rand_score(kinds, found), adjusted_rand_score(kinds, rule), len(groups)


def spread(values: tuple[float, ...]) -> str:
    return f"{median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def print_scaling(episodes: list[Episode]) -> None:
    print("\n| episodes | CPU time to validate and group | against `json.loads` |\n|---|---|---|")
    lines = [episode.to_line() for episode in episodes]
    for count in (1000, 10_000):
        start = time.process_time()
        for number in range(count):
            json.loads(lines[number % len(lines)])
        parsed = time.process_time()
        cluster_episodes(
            Episode.model_validate(json.loads(lines[n % len(lines)]) | {"episode_id": str(n)})
            for n in range(count)
        )
        seconds = time.process_time() - parsed
        print(f"| {count:,} | {seconds:.1f} s | {seconds / (parsed - start):.1f}x |")


def main() -> None:
    fitted, bundled = Analyzer(BUNDLE), Analyzer()
    print("| faults | model | groups | `cluster` | by mode and cause |\n|---|---|---|---|---|")
    for name, source, analyzer in [
        ("the demo's 3", scripted, fitted),
        ("the demo's 3", scripted, bundled),
        ("8 injected into the demo's app", injected_into_demo, fitted),
        ("8 injected into synthetic apps", injected_into_new_app, bundled),
    ]:
        rows = [measure(episodes_of(source(seed), analyzer)) for seed in SEEDS]
        ours, rule, groups = zip(*rows, strict=True)
        model = "fitted" if analyzer is fitted else "bundled"
        print(f"| {name} | {model} | {median(groups)} | {spread(ours)} | {spread(rule)} |")
    print_scaling([episode for _, episode in episodes_of(injected_into_demo(SEEDS[0]), fitted)])


if __name__ == "__main__":
    main()
