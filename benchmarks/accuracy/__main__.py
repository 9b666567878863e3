"""Cross-validated accuracy, printed as tables of docs/benchmarks.md.

    python -m benchmarks.accuracy CORPORA [locate|detect|faults|ablation ...]

CORPORA is the folder that `python -m benchmarks.datasets` wrote. To measure replay augmentation,
add what `augment` wrote for any of those runs, as NAME.replays.jsonl.
"""

import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from random import Random

from benchmarks.accuracy import cases, injected
from benchmarks.accuracy.variants import VARIANTS, Variant, cross_validate
from otel_attribution.analysis import Analyzer
from otel_attribution.evaluation import metrics
from otel_attribution.evaluation.scorecard import MODEL, Scorecard, Table, score
from otel_attribution.schemas.steps import TEXT_LIMIT
from otel_attribution.training.synthetic.faults import FAULTS

WHO_AND_WHEN, TAU, DOJO = "who_and_when", "tau_retail", "agentdojo"
LOCATING = ("step_accuracy", "agent_accuracy", "cause_in_top_fifth")
DETECTING = ("auroc", "failed_flagged", "false_alarms")
PRODUCT = Variant()
# Three of the generated apps, to keep the ablation under an hour.
ABLATION_APPS = injected.APPS[1:4]

Rows = Iterator[list[str]]


@cache
def corpus(folder: Path, names: tuple[str, ...], text_limit: int = TEXT_LIMIT) -> list[cases.Case]:
    return cases.load(folder, [f"{name}*" for name in names], text_limit)


def located(folder: Path, variant: Variant, *names: str) -> list[Scorecard]:
    runs = corpus(folder, (WHO_AND_WHEN, TAU), variant.text_limit)
    found = list(cross_validate(folder, runs, True, variant))
    return [score((a, c.label) for c, a in found if c.corpus.startswith(name)) for name in names]


def detected(folder: Path, variant: Variant, name: str, by_task: bool) -> Table:
    runs = corpus(folder, (name,), variant.text_limit)
    found = cross_validate(folder, runs, by_task, variant)
    return score((analysis, case.label) for case, analysis in found).detecting


def fault_results(apps: Iterable, variant: Variant = PRODUCT) -> injected.FaultResults:
    counted, rng = injected.FaultResults(), Random(0)
    for fitted, held_out in apps:
        counted.add(cases.fit(fitted, variant.chosen, variant.uses), held_out, rng)
    return counted


def cell(estimate: metrics.Estimate | None, form: str = ".0%", interval: bool = True) -> str:
    if estimate is None:
        return ""
    low, high = (format(end, form).removesuffix("%") for end in (estimate.low, estimate.high))
    return f"{estimate.value:{form}}" + f" ({low}-{high})" * interval


def best_rule(table: Table, measure: str, form: str = ".0%") -> str:
    rules = {name: row[measure] for name, row in table.items() if name != MODEL}
    name = max(rules, key=lambda rule: rules[rule].value)
    return f"{cell(rules[name], form, interval=False)}, {name}"


def locate(folder: Path) -> Rows:
    yield ["runs", "exact step", "agent", "cause in the top fifth", "best rule for the step"]
    titles = {
        WHO_AND_WHEN: "Who&When, pooled",
        f"{WHO_AND_WHEN}_generated": "generated",
        f"{WHO_AND_WHEN}_handcrafted": "hand-crafted",
        TAU: "tau retail",
    }
    for title, card in zip(titles.values(), located(folder, PRODUCT, *titles), strict=True):
        own = card.locating[MODEL]
        cells = [cell(own[measure]) for measure in LOCATING]
        yield [f"{title} ({own[LOCATING[0]].n})", *cells, best_rule(card.locating, LOCATING[0])]


def detect(folder: Path) -> Rows:
    yield ["runs", "AUROC", "failed flagged", "successful flagged", "the same, untrained"]
    for title, name, by_task in [
        ("AgentDojo, recurring tasks", DOJO, False),
        ("AgentDojo, unseen tasks", DOJO, True),
        ("tau retail, unseen tasks", TAU, True),
    ]:
        own = detected(folder, PRODUCT, name, by_task)[MODEL]
        # Untrained, only hard evidence flags a run, so nothing fitted on these runs has a say.
        healthy = [case.trace for case in corpus(folder, (name,)) if case.label.success]
        cold = metrics.mean([found.report.anomalous for found in Analyzer().analyze(healthy)])
        estimates = [*(own[measure] for measure in DETECTING), cold]
        yield [title, *map(cell, estimates, (".2f", ".0%", ".1%", ".1%"))]


def faults(folder: Path) -> Rows:
    yield ["fault", "generated apps: flagged", "ranked first", "AgentDojo: flagged", "ranked first"]
    both = [
        fault_results(injected.generated_apps()),
        fault_results(injected.real_apps(corpus(folder, (DOJO,)))),
    ]
    columns = [column for counted in both for column in (counted.flagged, counted.first)]
    for fault in FAULTS:
        yield [fault, *(cell(metrics.mean(c[fault]), interval=False) for c in columns)]
    yield ["all", *(cell(_overall(column)) for column in columns)]
    alarms = [cell(metrics.mean(counted.false_alarms), ".1%") for counted in both]
    yield ["none (false alarms)", alarms[0], "", alarms[1], ""]


def ablation(folder: Path) -> Rows:
    yield [
        "variant",
        "Who&When: step / agent / top fifth",
        "tau: step / top fifth",
        "AgentDojo: AUROC / flagged / false alarms",
        "injected: flagged / first",
    ]
    for title, variant in VARIANTS.items():
        if variant.replays and not any(folder.glob("*.replays.jsonl")):
            continue
        team, solo = (card.locating[MODEL] for card in located(folder, variant, WHO_AND_WHEN, TAU))
        dojo = detected(folder, variant, DOJO, by_task=False)[MODEL]
        # The other variants change the corpora or their reports, not the model of a generated app.
        changes_model = variant == Variant(variant.chosen, variant.uses)
        counted = fault_results(injected.generated_apps(ABLATION_APPS * changes_model), variant)
        yield [
            title,
            _joined([team[measure] for measure in LOCATING]),
            _joined([solo[measure] for measure in LOCATING[::2]]),
            _joined([dojo[measure] for measure in DETECTING], ".2f", ".0%", ".1%"),
            _joined([_overall(counted.flagged), _overall(counted.first)]),
        ]


def _overall(by_fault: dict[str, list[float]]) -> metrics.Estimate | None:
    return metrics.mean(list(chain.from_iterable(by_fault.values())))


def _joined(estimates: list[metrics.Estimate | None], *forms: str) -> str:
    forms = forms or (".0%",) * len(estimates)
    return " / ".join(cell(e, form, False) for e, form in zip(estimates, forms, strict=True) if e)


def main(arguments: list[str]) -> None:
    tables = {table.__name__: table for table in (locate, detect, faults, ablation)}
    if not arguments or not Path(arguments[0]).is_dir() or not tables.keys() >= {*arguments[1:]}:
        sys.exit(__doc__)
    for name in arguments[1:] or tables:
        for number, row in enumerate(tables[name](Path(arguments[0]))):
            print(f"| {' | '.join(row)} |" + f"\n{'|---' * len(row)}|" * (number == 0), flush=True)
        print()


if __name__ == "__main__":
    main(sys.argv[1:])
