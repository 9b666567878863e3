"""Accuracy on runs that the model was not fitted on, printed as tables of docs/benchmarks.md.

    python -m benchmarks.accuracy CORPORA [TABLE ...]

CORPORA is the folder that `python -m benchmarks.datasets` wrote. The tables are left_out,
confidence, vae, components, locate, detect and faults.
"""

import sys
from collections.abc import Iterable
from functools import cache
from itertools import chain
from pathlib import Path
from random import Random

from benchmarks.accuracy import cases, injected, left_out, vae_alone
from benchmarks.accuracy.tables import Rows, cell
from benchmarks.accuracy.variants import VARIANTS, Variant, cross_validate
from otel_attribution.analysis import Analyzer
from otel_attribution.evaluation import metrics
from otel_attribution.evaluation.scorecard import MODEL, Scorecard, Table, score
from otel_attribution.training.synthetic.faults import FAULTS

WHO_AND_WHEN, TAU, DOJO = "who_and_when", "tau_retail", "agentdojo"
LOCATING = ("step_accuracy", "agent_accuracy", "cause_in_top_fifth")
DETECTING = ("auroc", "failed_flagged", "false_alarms")
PRODUCT = Variant()
# Three of the generated apps, to keep the ablation short.
ABLATION_APPS = injected.APPS[1:4]


@cache
def corpus(folder: Path, names: tuple[str, ...]) -> list[cases.Case]:
    return cases.load(folder, [f"{name}*" for name in names])


def located(folder: Path, *names: str) -> list[Scorecard]:
    runs = corpus(folder, (WHO_AND_WHEN, TAU))
    found = list(cross_validate(runs, True))
    return [score((a, c.label) for c, a in found if c.corpus.startswith(name)) for name in names]


def detected(folder: Path, name: str, by_task: bool) -> Table:
    runs = corpus(folder, (name,))
    found = cross_validate(runs, by_task)
    return score((analysis, case.label) for case, analysis in found).detecting


def fault_results(apps: Iterable, variant: Variant = PRODUCT) -> injected.FaultResults:
    counted, rng = injected.FaultResults(), Random(0)
    for fitted, held_out in apps:
        counted.add(cases.fit(fitted, variant.chosen, variant.uses), held_out, rng)
    return counted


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
    for title, card in zip(titles.values(), located(folder, *titles), strict=True):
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
        own = detected(folder, name, by_task)[MODEL]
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


def components(_: Path) -> Rows:
    yield ["variant", "flagged", "ranked first", "false alarms"]
    for title, variant in VARIANTS.items():
        counted = fault_results(injected.generated_apps(ABLATION_APPS), variant)
        shares = [cell(_overall(counted.flagged)), cell(_overall(counted.first))]
        yield [title, *shares, cell(metrics.mean(counted.false_alarms), ".1%")]


def _overall(by_fault: dict[str, list[float]]) -> metrics.Estimate | None:
    return metrics.mean(list(chain.from_iterable(by_fault.values())))


def main(arguments: list[str]) -> None:
    tables = {
        "left_out": left_out.table,
        "confidence": left_out.reliability,
        "vae": vae_alone.table,
    }
    tables |= {table.__name__: table for table in (components, locate, detect, faults)}
    if not arguments or not Path(arguments[0]).is_dir() or not tables.keys() >= {*arguments[1:]}:
        sys.exit(__doc__)
    for name in arguments[1:] or tables:
        for number, row in enumerate(tables[name](Path(arguments[0]))):
            print(f"| {' | '.join(row)} |" + f"\n{'|---' * len(row)}|" * (number == 0), flush=True)
        print()


if __name__ == "__main__":
    main(sys.argv[1:])
