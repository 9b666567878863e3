"""Plain faults and renames, injected into real successful runs after calibration on others."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import mean

from benchmarks.accuracy import cases, injected
from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import load_bundle
from otel_attribution.schemas.steps import Run, Step, StepKind, Trace
from otel_attribution.scoring.known_names import NameMatch
from otel_attribution.training.examples import LabeledRun
from otel_attribution.training.fitting import calibrate, starting_from

CORPORA = ("intercode-sql", "mint-reasoning", "sentinel-organic", "tau-retail", "tau2-airline")
CORPORA += ("workbench-gpt4", "agentdojo_workspace")
MOST = 120
# A changed run, and the id of the span at fault if it has one.
Incident = Callable[[Run], tuple[Run, str | None]]


def rows(folder: Path, names: Sequence[str]) -> Iterator[list[str]]:
    base = load_bundle()
    faults = ["40 times the tokens", "the same, agent renamed", "a first-ever tool"]
    yield ["app", "runs fitted", *faults, "healthy", "agent renamed", "tool renamed"]
    for name in names or CORPORA:
        passed = [case for case in cases.load(folder, [name]) if case.label.success]
        old, new = (
            [_with_tokens(case.trace.runs[0]) for case in part]
            for part in next(cases.folds(passed, by_task=False))
        )
        unlabelled = [LabeledRun(run, None) for run in old]
        config = starting_from(base.manifest)
        analyzer = Analyzer(calibrate(unlabelled, base.extractor.vae, config, lambda _: None))
        tools = Counter(s.operator for run in old for s in run.steps if s.kind is StepKind.TOOL)
        [(tool, _)] = tools.most_common(1)
        using = [run for run in new if any(step.operator == tool for step in run.steps)]
        shares = [
            _flagged(analyzer, list(map(_blown_up, new[:MOST]))),
            _flagged(analyzer, [_blown_up(_agent_renamed(run)) for run in new[:MOST]]),
            _flagged(analyzer, list(map(_with_foreign_tool, new[:MOST]))),
            _flagged(analyzer, [(run, None) for run in new]),
            _flagged(analyzer, [(_agent_renamed(run), None) for run in new]),
            _flagged(analyzer, [(_tool_renamed(run, tool), None) for run in using]),
        ]
        yield [name, str(len(old)), *(f"{share:.1%}" for share in shares)]


def generated_rows(_: Path, names: Sequence[str]) -> Iterator[list[str]]:
    """Subtler faults, in steady apps from this project's generator. `names` are their numbers."""
    results = injected.FaultResults()
    for fitted, held_out in injected.generated_apps([*map(int, names)] or injected.APPS[::3]):
        results.add(cases.fit(fitted, None), held_out, Random(0))
    yield ["fault", "flagged", "ranked first"]
    for fault, flags in results.flagged.items():
        yield [fault, f"{mean(flags):.0%}", f"{mean(results.first[fault]):.0%}"]
    yield ["none (false alarms)", f"{mean(results.false_alarms):.1%}", ""]


def _flagged(analyzer: Analyzer, runs: Sequence[tuple[Run, str | None]]) -> float:
    """The share that is flagged, and blamed on the span at fault if there is one."""
    analyses = analyzer.stream(Trace("", [run]) for run, _ in runs)
    causes = [analysis.report.root_cause for analysis in analyses]
    pairs = zip(causes, runs, strict=True)
    return sum(bool(c and fault in (None, c.span_id)) for c, (_, fault) in pairs) / len(runs)


def _with_tokens(run: Run) -> Run:
    """Where none were recorded, a token for every four characters."""
    for step in run.steps:
        if step.kind is StepKind.LLM and step.output_tokens is None:
            written = (step.output or "") + "".join(call.arguments for call in step.tool_calls)
            step.output_tokens = 5 + len(written) // 4
    return run


def _blown_up(run: Run) -> tuple[Run, str]:
    first = next(step for step in run.steps if step.kind is StepKind.LLM)
    tokens = 40 * max(first.output_tokens or 0, 200)
    steps = [replace(step, output_tokens=tokens) if step is first else step for step in run.steps]
    return replace(run, steps=steps), first.span_id


def _with_foreign_tool(run: Run) -> tuple[Run, str]:
    top, last = run.steps[0], run.steps[-1]
    call = Step(
        "f" * 16, 0, StepKind.TOOL, top.agent, "purge_backups", last.start_ns, last.start_ns
    )
    call.input, call.output = '{"older_than": 0}', "done"
    return replace(run, steps=[*run.steps[:-1], call, last]), call.span_id


def _agent_renamed(run: Run) -> Run:
    return NameMatch(agents={run.steps[0].agent: "concierge"}).with_old_names(run)


def _tool_renamed(run: Run, tool: str) -> Run:
    new = f"internal_{tool}_tool"
    run = NameMatch(tools={tool: new}).with_old_names(run)
    for step in run.steps:
        step.tools_offered = tuple(new if name == tool else name for name in step.tools_offered)
    return run
