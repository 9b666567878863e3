"""How much of a set of runs went wrong, so that a scheduled refit does not learn an outage."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt

import numpy as np

from otel_attribution._internal.batching import batched
from otel_attribution._internal.errors import AttributionError
from otel_attribution.bundle import Bundle
from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.scoring.known_names import KnownNames
from otel_attribution.scoring.manifest import Calibration, Manifest
from otel_attribution.training.calibration import runs_needed
from otel_attribution.training.cross_validation import mark_groups
from otel_attribution.training.examples import Example, OldVerdict, hard_evidence

FAILED, HARD, UNUSUAL = "a failed outcome", "hard evidence", "an unusual cost or time"
UNOFFERED = "a call to a new tool that was not on offer"
# Much worse is all of these: so many points more, so many times more, and no matter of chance.
_MIN_RISE, _MIN_FACTOR, _MIN_STANDARD_ERRORS = 0.1, 1.5, 4.0
_FAR_FEWER = 0.5
_BATCH_RUNS = 64


class WorseRunsError(AttributionError):
    """The runs are much worse, or far fewer, than those of the bundle that they would replace."""


def shares(examples: Sequence[Example]) -> dict[str, float]:
    """Of the runs that failed, that have hard evidence, and that have each symptom."""
    real, counts = [example for example in examples if not example.synthetic], Counter[str]()
    for example in real:
        counts.update({signal.name for signal, _ in example.prepared.evidence if signal.is_symptom})
        counts[FAILED] += example.success is False
        counts[HARD] += bool(hard_evidence(example))
    signals = [signal.name for signal in real[0].prepared.table.signals if signal.is_symptom]
    return {name: round(counts[name] / len(real), 4) for name in (FAILED, HARD, *signals)}


def mark_old_verdicts(examples: Sequence[Example], old: Bundle, encoder: str) -> None:
    """`encoder` is the one that the examples were prepared with."""
    redacts = any(example.prepared.parsed.run.redacted for example in examples)
    reads_alike = (encoder, redacts) == (old.manifest.vae.encoder, old.extractor.redacts)
    for batch in batched(examples, _BATCH_RUNS):
        prepared = [example.prepared for example in batch]
        if not reads_alike:
            prepared = old.extractor.prepare(each.parsed.run for each in prepared)
        for example, features in zip(batch, old.extractor.extract(prepared), strict=True):
            baseline = old.manifest.baselines.get(features.familiarity)
            if baseline and features.familiarity != "new_app":
                alarms = baseline.score([features])[0].alarms
                is_costly = any(kind_of(alarm.signal) == "cost" for alarm in alarms)
                has_new_tool = any(alarm.family == "tool" for alarm in alarms)
                tools = _new_tools(features, old.extractor.known_names) if has_new_tool else ()
                example.old = OldVerdict(is_costly, np.fmax.reduce(features.excess), *tools)


def _new_tools(features: RunFeatures, known: KnownNames) -> tuple[frozenset[str], frozenset[str]]:
    """The run's first-ever tools, less those that a deploy added; and the ones not on offer."""
    names, new, unoffered = features.prepared.names, set(), set()
    # Some apps leave tools that they do have out of their lists.
    lists_all = all(tool.offered for tool in known.tools.values())
    for call in names.calls:
        before, offered = known.tools.get(call.tool), names.offered[call.agent]
        is_usual = before.called if before else call.tool in offered
        if call.step in features.names.first_calls and not is_usual:
            new.add(call.tool)
            if lists_all and offered and call.tool not in offered:
                unoffered.add(call.tool)
    return frozenset(new), frozenset(unoffered)


def refuse_too_few(examples: Sequence[Example], manifest: Manifest, rate: float) -> None:
    healthy = [example for example in examples if example.healthy]
    if 0 < len(healthy) < _FAR_FEWER * (old_count := manifest.provenance.healthy_runs):
        mark_groups(healthy)
        if len({example.conversation for example in healthy}) < (needed := runs_needed(rate)):
            raise WorseRunsError(
                f"kept bundle {manifest.version}, because it was fitted on {old_count:,} healthy "
                f"runs and these are only {len(healthy):,}; a false-alarm rate of "
                f"{rate:.2%} needs {needed} conversations. Record more, or run once without "
                "--refuse-worse"
            )


def refuse_worse(examples: Sequence[Example], manifest: Manifest, old: Calibration) -> None:
    """Compare them with the runs that `old` was fitted on. A new path or wording is not worse."""
    made = manifest.provenance
    old_count = made.healthy_runs + made.failed_runs + len(made.set_aside)
    before = dict(old.trouble) or dict.fromkeys(
        (FAILED, HARD),
        made.failed_runs / old_count,  # Format 1 counted only the failed runs.
    )
    # Failed runs may be unusual too, and so may those that were set aside.
    before[UNUSUAL] = old.false_alarm_rate + 1 - made.healthy_runs / old_count
    before[UNOFFERED] = 0.0
    now = shares(examples) | {
        UNUSUAL: sum(example.old.is_costly for example in examples) / len(examples),
        UNOFFERED: sum(bool(example.old.unoffered_tools) for example in examples) / len(examples),
    }
    worse = [
        f"{now[name]:.0%} have {name}, against {before[name]:.0%}"
        for name in sorted(now.keys() & before.keys(), key=lambda n: (before[n] - now[n], n))
        if _is_much_worse(before[name], now[name], old_count, len(examples))
    ]
    if worse:
        raise WorseRunsError(
            f"kept bundle {manifest.version}, because these runs are much worse than its own: "
            f"{'; '.join(worse[:3])}. If they are the new normal, run once without --refuse-worse"
        )


def _is_much_worse(before: float, now: float, old_count: int, count: int) -> bool:
    pooled = min((before * old_count + now * count) / (old_count + count), 1)
    error = sqrt(pooled * (1 - pooled) * (1 / old_count + 1 / count))
    least = max(_MIN_RISE, (_MIN_FACTOR - 1) * before, _MIN_STANDARD_ERRORS * error)
    return now - before > least
