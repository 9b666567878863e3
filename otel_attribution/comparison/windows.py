"""`compare`: read the inputs, and divide their runs into a window before and one after."""

import logging
from collections.abc import Iterator
from datetime import datetime
from os import PathLike
from pathlib import Path

from otel_attribution._internal.batching import batched
from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution._internal.plugins import load_plugins
from otel_attribution._internal.text import one_line
from otel_attribution.analysis import Analyzer, StrPath
from otel_attribution.comparison.report import compare_runs
from otel_attribution.comparison.summaries import RunSummary, summarize
from otel_attribution.ingest.files.spool import SpanGroup
from otel_attribution.ingest.files.traces import to_trace
from otel_attribution.ingest.sources import Source, read_source
from otel_attribution.schemas.comparison import Comparison
from otel_attribution.schemas.steps import Run
from otel_attribution.scoring.rules_file import load_rules

_BATCH_TRACES = 32
_LISTED_VALUES = 8


def compare(
    before: Source,
    after: "Source | None" = None,
    *,
    model: StrPath | None = None,
    rules: StrPath | None = None,
    split_at: datetime | None = None,
    split_by: str | None = None,
    values: tuple[str, str] | None = None,
) -> Comparison:
    """Say what changed between two sets of runs, and whether the second is worse.

    Args:
        before: A file, a folder, several of either, or finished SDK spans.
        after: The same. Without it, `before` is split as below, or else searched for the time at
            which each change began.
        model: A bundle's folder, in place of the bundled model.
        rules: A rules file. The default is `OTEL_ATTRIBUTION_RULES`.
        split_at: Runs that start at this time or later are after. A naive time is local.
        split_by: A span or resource attribute, such as "service.version".
        values: Its values before and after. By default, the two that appeared last.

    Raises `AttributionError` on input that cannot be read, or a window with no runs.
    """
    warn = logging.getLogger("otel_attribution").warning
    load_plugins()
    analyzer = Analyzer(model, load_rules(rules))
    return compare_sources(analyzer, warn, before, after, split_at, split_by, values)


def compare_sources(
    analyzer: Analyzer,
    warn: Warn,
    before: Source,
    after: "Source | None",
    split_at: datetime | None,
    split_by: str | None,
    values: tuple[str, str] | None,
) -> Comparison:
    if sum(way is not None for way in (after, split_at, split_by)) > 1:
        raise AttributionError("give two inputs, a time to split at or an attribute, but only one")
    if values and split_by is None:
        raise AttributionError("the two values need an attribute to split by")
    valued = list(_read(before, analyzer, warn, split_by))
    runs = [run for run, _ in valued]
    windows = [(_name(before, "input" if after is None else "before"), runs)]
    if after is not None:
        windows.append((_name(after, "after"), [run for run, _ in _read(after, analyzer, warn)]))
    elif split_at is not None:
        moment = split_at if split_at.tzinfo else split_at.astimezone()
        cut, shown = moment.timestamp() * 1e9, moment.isoformat()
        windows = [
            (f"before {shown}", [run for run in runs if run.start_ns < cut]),
            (f"from {shown}", [run for run in runs if run.start_ns >= cut]),
        ]
    elif split_by is not None:
        windows = [
            (f"{split_by}={wanted}", [run for run, value in valued if value == wanted])
            for wanted in _chosen_values(valued, split_by, values, warn)
        ]
    for index, (name, own) in enumerate(windows):
        if not own:
            raise AttributionError(f"{name}: no agent runs to compare; `doctor` checks the spans")
        for run in own:
            run.after = bool(index)
    return compare_runs([run for _, own in windows for run in own], [name for name, _ in windows])


def _read(
    source: Source, analyzer: Analyzer, warn: Warn, attribute: str | None = None
) -> Iterator[tuple[RunSummary, str | None]]:
    groups = read_source(source, warn)
    for batch in batched(groups, _BATCH_TRACES):
        analyses = analyzer.analyze(list(map(to_trace, batch)), rank_healthy=False)
        for group, analysis in zip(batch, analyses, strict=True):
            for run, summary in zip(analysis.trace.runs, summarize(analysis), strict=True):
                yield summary, _value(group, run, attribute) if attribute else None


def _value(group: SpanGroup, run: Run, attribute: str) -> str | None:
    """That of the run's top span or its resource, or else of any span in the trace."""
    for span in sorted(group.spans, key=lambda span: span.span_id != run.steps[0].span_id):
        for attributes in (span.attributes, span.resource.attributes):
            if (value := attributes.get(attribute)) is not None:
                return str(value).lower() if isinstance(value, bool) else str(value)
    return None


def _chosen_values(
    valued: list[tuple[RunSummary, str | None]],
    attribute: str,
    wanted: tuple[str, str] | None,
    warn: Warn,
) -> tuple[str, ...]:
    in_time = sorted(valued, key=lambda each: each[0].start_ns)
    seen = list(dict.fromkeys(value for _, value in in_time if value is not None))
    chosen = wanted or tuple(seen[-2:])
    if len(set(chosen) & set(seen)) < 2:
        listed = ", ".join(one_line(value, 40) for value in seen[-_LISTED_VALUES:]) or "none"
        raise AttributionError(f"{attribute} needs two values to compare; the runs have {listed}")
    if left_out := sum(value not in chosen for _, value in valued):
        warn(f"left out {left_out:,} of {len(valued):,} runs, whose {attribute} is another or none")
    return chosen


def _name(source: Source, default: str) -> str:
    """Without its folders, which say more about the author's machine than about the runs."""
    is_named = isinstance(source, str | PathLike) and str(source) != "-"
    return Path(str(source)).absolute().name if is_named else default
