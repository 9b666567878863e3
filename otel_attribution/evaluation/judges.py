"""Evaluating a judge. Each trace's is guided by a graph that has not seen the trace's label."""

import random
import zlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path

from otel_attribution._internal.errors import Warn
from otel_attribution.error_graph.building import MIN_TRACES, Onsets, build_graph
from otel_attribution.error_graph.events import label_events, onsets
from otel_attribution.error_graph.taxonomy_choice import choose_taxonomy
from otel_attribution.evaluation.error_scores import error_scores, labelled_errors, lists_errors
from otel_attribution.evaluation.evaluate import EvaluationResult, JudgeSummary
from otel_attribution.evaluation.recorded_labels import hide_outcomes
from otel_attribution.evaluation.scorecard import MODEL, Scorecard, Table, score
from otel_attribution.judge.config import Judge, edges_in, make_judge
from otel_attribution.judge.merge import apply_verdict
from otel_attribution.judge.offline import OfflineJudge, with_long_texts
from otel_attribution.judge.options import JudgeOptions
from otel_attribution.judge.verdicts import JudgeVerdict
from otel_attribution.llm.runner import run_each
from otel_attribution.schemas.graph import Edge
from otel_attribution.schemas.labels import Label
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.taxonomy import Taxonomy

FOLDS = 5
JUDGE, CONTROL = "judge", "judge, random graph"


def add_judge(
    evaluation: EvaluationResult,
    options: JudgeOptions,
    bundle: Path | None,
    random_graph: bool,
    opened: AbstractContextManager[OfflineJudge],
    warn: Warn,
) -> None:
    """Judge the evaluated traces, and add the judge's rows to `evaluation`."""
    matching = evaluation.matching
    listed = {label.trace_id: label for _, label in matching.kept if lists_errors(label)}
    names = {error.category for label in listed.values() for error in label.errors}
    taxonomy = choose_taxonomy(sorted(names), options.taxonomy, warn)
    # Matching has already warned of spans that are not there.
    events = label_events(listed, taxonomy, matching.groups.values(), lambda _: None)
    judge = make_judge(options, bundle, taxonomy)
    methods = {JUDGE: fold_judges(judge, {key: onsets(each) for key, each in events.items()})}
    if random_graph and any(each.edges for each in methods[JUDGE]):
        methods[CONTROL] = control_judges(methods[JUDGE])
    elif random_graph:
        warn("the judge is guided by no edge, so a random graph would change nothing")
    analyses = [
        with_long_texts(a, matching.groups[a.trace.trace_id].spans) for a, _ in matching.kept
    ]
    if matching.labels is None:  # The longer texts were read again, and the outcomes with them.
        for analysis in analyses:
            hide_outcomes(analysis.trace)
    with opened as offline:

        def verdict(method: str, analysis: Analysis) -> JudgeVerdict | None:
            own = methods[method][fold_of(analysis.trace.trace_id)]
            # A verdicts file is a labels file too, with one line a trace.
            return offline.verdict(own, analysis, save=method == JUDGE)

        verdicts = {
            m: list(run_each(partial(verdict, m), analyses, offline.threads)) for m in methods
        }
    evaluation.judges = {name: _summary(own, verdicts[name]) for name, own in methods.items()}
    evaluation.card = with_judges(evaluation.card, matching.kept, verdicts, taxonomy)


def _summary(judges: Sequence[Judge], verdicts: Sequence[JudgeVerdict | None]) -> JudgeSummary:
    tokens = [each.input_tokens + each.output_tokens for each in verdicts if each]
    mean = round(sum(tokens) / len(tokens)) if tokens else None
    edges = [len(judge.edges) for judge in judges]
    return JudgeSummary(len(tokens), len(verdicts) - len(tokens), mean, edges)


def fold_of(trace_id: str) -> int:
    return zlib.crc32(trace_id.encode()) % FOLDS


def fold_judges(judge: Judge, by_trace: Mapping[str, Onsets]) -> list[Judge]:
    """For each fold, `judge` with the graph of the other folds; with no graph if they are few.

    Labels that list no errors cannot have shaped a graph, so then the judge keeps its own.
    """
    if judge.guidance == "none":
        return [replace(judge, edges=[])] * FOLDS
    if not any(by_trace.values()):
        return [judge] * FOLDS
    judges = []
    for fold in range(FOLDS):
        others = [events for trace_id, events in by_trace.items() if fold_of(trace_id) != fold]
        graph = build_graph(others, judge.taxonomy.name) if len(others) >= MIN_TRACES else None
        judges.append(replace(judge, edges=edges_in(graph, judge.taxonomy) if graph else []))
    return judges


def control_judges(judges: Sequence[Judge]) -> list[Judge]:
    return [
        replace(judge, edges=random_edges(judge.edges, judge.taxonomy, seed=fold))
        for fold, judge in enumerate(judges)
    ]


def random_edges(edges: Sequence[Edge], taxonomy: Taxonomy, seed: int) -> list[Edge]:
    """As many edges, with the same weights, between categories drawn at random."""
    pairs = random.Random(seed).sample(list(permutations(taxonomy.categories, 2)), len(edges))
    return [
        edge.model_copy(update={"source": source, "target": target})
        for edge, (source, target) in zip(edges, pairs, strict=True)
    ]


def with_judges(
    card: Scorecard,
    cases: Sequence[tuple[Analysis, Label]],
    verdicts: Mapping[str, Sequence[JudgeVerdict | None]],
    taxonomy: Taxonomy,
) -> Scorecard:
    """`card` with a row for each method that gave any verdict. Each has one entry a case."""
    locating: Table = {}
    detecting: Table = {}
    listing: Table = {}
    for method, own in verdicts.items():
        if not any(own):
            continue
        judged = [
            (apply_verdict(analysis, verdict, quote=False) if verdict else analysis, label)
            for (analysis, label), verdict in zip(cases, own, strict=True)
        ]
        scored = score(judged)
        locating[method] = scored.locating.get(MODEL, {})
        detecting[method] = scored.detecting.get(MODEL, {})
        detecting[method].pop("auroc", None)  # A judge flags a run, and leaves its score.
        pairs = [
            (labelled_errors(label, taxonomy), {(e.span_id, e.category) for e in it.report.errors})
            for it, label in judged
            if lists_errors(label)
        ]
        listing[method] = error_scores(pairs)
    return Scorecard(
        _after_model(card.locating, locating),
        _after_model(card.detecting, detecting),
        _after_model(card.listing, listing),
    )


def _after_model(table: Table, rows: Table) -> Table:
    merged = {MODEL: table.get(MODEL, {})} | rows | table
    return {method: row for method, row in merged.items() if row}
