"""The bundled model's recipe, fitted without an app and then run on that app's labelled runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from math import ceil
from pathlib import Path
from statistics import mean

from benchmarks.accuracy.tables import Rows, cell
from benchmarks.accuracy.variants import without_vae
from otel_attribution.analysis import Analyzer
from otel_attribution.attribution.confidence import same_action
from otel_attribution.evaluation import metrics, rules
from otel_attribution.schemas.report import NO_SIGNAL, RootCause
from otel_attribution.schemas.steps import Outcome, StepKind, Trace
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.scoring.vae import Vae, VaeSpec
from otel_attribution.training import default
from otel_attribution.training.default_corpora import read_apps
from otel_attribution.training.examples import Example, prepare_examples
from otel_attribution.training.fitting import FitConfig, fit_general_bundle
from otel_attribution.training.train import Configuration
from otel_attribution.training.vae.train_loop import Schedule

# Every labelled run is used. Of the others, and of the VAE's updates, fewer than in the real build.
CORPUS_STEPS = 1000
MODEL = Configuration(VaeSpec(general=True), Schedule(min_updates=150, max_updates=150))
BANDS = (0, 0.2, 0.4, 0.6, 0.8, 1)


@dataclass(frozen=True)
class Result:
    app: str
    is_injected: bool
    cause: RootCause
    is_hard: bool  # Hard evidence would have flagged it without its outcome.
    hits: dict[str, float]
    rule_hits: dict[str, bool]


@cache
def examples(folder: Path, steps: int = CORPUS_STEPS) -> list[Example]:
    runs = [run for app in read_apps(folder, default.SEED, print, steps).values() for run in app]
    return prepare_examples(runs, name_encoder("table"))


def app_of(example: Example) -> str:
    return example.prepared.parsed.run.service


@cache
def _fitted_without(folder: Path, app: str) -> tuple[list[Example], Vae]:
    fitted = [each for each in examples(folder) if app_of(each) != app] + _synthetic()
    healthy = [each.prepared.vae_inputs for each in fitted if each.healthy]
    return fitted, MODEL.learner(default.SEED, lambda _: None)(healthy)


@cache
def _synthetic() -> list[Example]:
    return prepare_examples(default.synthetic_runs(), name_encoder("table"))


@cache
def results(folder: Path, uses_vae: bool) -> list[Result]:
    labelled, found = [each for each in examples(folder) if each.cause_weights], []
    config = FitConfig() if uses_vae else FitConfig(uses=without_vae)
    for app in sorted(set(map(app_of, labelled))):
        fitted, vae = _fitted_without(folder, app)
        bundle = fit_general_bundle(fitted, lambda _, vae=vae: vae, config)
        found += _score(Analyzer(bundle), [each for each in labelled if app_of(each) == app])
    return found


def _score(analyzer: Analyzer, scored: list[Example]) -> Iterator[Result]:
    for example in scored:
        # Its app reports the failure, so that each run gets a root cause and a confidence.
        run, causes = (
            replace(example.prepared.parsed.run, outcome=Outcome(False)),
            example.cause_weights,
        )
        report = analyzer.analyze([Trace("", [run])])[0].report
        places = {step.span_id: index for index, step in enumerate(run.steps)}
        order = [places[step.span_id] for step in sorted(report.steps, key=lambda s: s.rank)]
        cause = max(causes, key=causes.get)
        chats = [index for index, step in enumerate(run.steps) if step.kind is StepKind.LLM]
        hits = {
            "exact": order[0] == cause,
            "same action": cause in same_action(example.prepared.parsed, order[0]),
            "error": order[0] in causes,
            "top fifth": cause in order[: ceil(len(order) / 5)],
            "random": (cause in chats) / max(len(chats), 1),
        }
        firsts = {name: places[steps[0].span_id] for name, steps in rules.rankings([run]).items()}
        yield Result(
            app_of(example),
            example.synthetic,
            report.root_cause,
            any(piece.hard for step in report.steps for piece in step.evidence),
            hits,
            {name: first == cause for name, first in firsts.items()},
        )


def table(folder: Path) -> Rows:
    yield [
        "app left out",
        "exact step",
        "best simple rule",
        "random model call",
        "a labelled error",
        "top fifth",
        "without the VAE",
    ]
    apps, plain = (_by_app(results(folder, uses_vae)) for uses_vae in (True, False))
    shares = {}
    for app, own in apps.items():
        by_rule = {rule: mean(r.rule_hits[rule] for r in own) for rule in own[0].rule_hits}
        rule = max(by_rule, key=by_rule.get)
        exact, *rest = (
            mean(r.hits[key] for r in own) for key in ("exact", "random", "error", "top fifth")
        )
        shares[app] = [exact, by_rule[rule], *rest, mean(r.hits["exact"] for r in plain[app])]
        _, best, *others = (f"{share:.0%}" for share in shares[app])
        interval = cell(metrics.mean([r.hits["exact"] for r in own]))
        yield [f"{app} ({len(own)})", interval, f"{best}, {rule}", *others]
    real = [shares[app] for app, own in apps.items() if not own[0].is_injected]
    yield ["mean of the apps, real failures", *(f"{mean(c):.0%}" for c in zip(*real, strict=True))]


def reliability(folder: Path) -> Rows:
    yield ["verdicts", "runs", "mean confidence", "right"]
    real = [each for each in results(folder, True) if not each.is_injected]
    injected = [each for each in results(folder, True) if each.is_injected]
    groups = {
        f"confidence {low:.0%} to {high:.0%}": [r for r in real if low <= r.cause.confidence < high]
        for low, high in pairwise(BANDS)
    }
    for prefix, some in (("", real), ("injected: ", injected)):
        groups[f"{prefix}flagged by hard evidence"] = [r for r in some if r.is_hard]
        soft = [r for r in some if not r.is_hard]
        groups[f"{prefix}other evidence"] = [r for r in soft if r.cause.signal != NO_SIGNAL]
        groups[f"{prefix}guesses"] = [r for r in soft if r.cause.signal == NO_SIGNAL]
    for title, group in groups.items():
        if group:
            right = metrics.mean([r.hits["same action"] for r in group])
            yield [
                title,
                str(len(group)),
                f"{mean(r.cause.confidence for r in group):.0%}",
                cell(right),
            ]


def _by_app(found: list[Result]) -> dict[str, list[Result]]:
    apps = {}
    for each in sorted(found, key=lambda result: result.is_injected):
        apps.setdefault(each.app + ", injected faults" * each.is_injected, []).append(each)
    return apps
