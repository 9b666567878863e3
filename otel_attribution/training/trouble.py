"""How much of a set of runs went wrong, so that a scheduled refit does not learn an outage."""

from collections import Counter
from collections.abc import Sequence
from math import sqrt

from otel_attribution._internal.batching import batched
from otel_attribution._internal.errors import AttributionError
from otel_attribution.bundle import Bundle
from otel_attribution.scoring.feature_table import kind_of
from otel_attribution.training.examples import Example, hard_evidence

FAILED, HARD, UNUSUAL = "a failed outcome", "hard evidence", "an unusual cost or time"
# Much worse is all of these: so many points more, so many times more, and no matter of chance.
_MIN_RISE, _MIN_FACTOR, _MIN_STANDARD_ERRORS = 0.1, 1.5, 4.0
_BATCH_RUNS, _SCORED_RUNS = 64, 1000


class WorseRunsError(AttributionError):
    """The runs are much worse than those of the bundle that they would replace."""


def shares(examples: Sequence[Example]) -> dict[str, float]:
    """Of the runs that failed, that have hard evidence, and that have each symptom."""
    real, counts = [example for example in examples if not example.synthetic], Counter[str]()
    for example in real:
        counts.update({signal.name for signal, _ in example.prepared.evidence if signal.is_symptom})
        counts[FAILED] += example.success is False
        counts[HARD] += bool(hard_evidence(example))
    signals = [signal.name for signal in real[0].prepared.table.signals if signal.is_symptom]
    return {name: round(counts[name] / len(real), 4) for name in (FAILED, HARD, *signals)}


def refuse_worse(examples: Sequence[Example], old: Bundle) -> None:
    """Compare them with the runs that `old` was fitted on. A new path or wording is not worse."""
    manifest, made = old.manifest, old.manifest.provenance
    if manifest.calibration is None:
        return
    old_count = made.healthy_runs + made.failed_runs + len(made.set_aside)
    before = dict(manifest.calibration.trouble) or dict.fromkeys(
        (FAILED, HARD),
        made.failed_runs / old_count,  # Format 1 counted only the failed runs.
    )
    # Failed runs may be unusual too, and so may those that were set aside.
    before[UNUSUAL] = manifest.calibration.false_alarm_rate + 1 - made.healthy_runs / old_count
    now = shares(examples) | {UNUSUAL: _unusual_share(examples, old)}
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


def _unusual_share(examples: Sequence[Example], old: Bundle) -> float:
    runs, count = [example.prepared.parsed.run for example in examples[:_SCORED_RUNS]], 0
    for batch in batched(runs, _BATCH_RUNS):
        prepared = old.extractor.prepare(batch)
        for features in old.extractor.extract(prepared):
            if baseline := old.manifest.baselines.get(features.familiarity):
                alarms = baseline.score([features])[0].alarms * (features.familiarity != "new_app")
                count += any(kind_of(alarm.signal) == "cost" for alarm in alarms)
    return count / len(runs)


def _is_much_worse(before: float, now: float, old_count: int, count: int) -> bool:
    pooled = min((before * old_count + now * count) / (old_count + count), 1)
    error = sqrt(pooled * (1 - pooled) * (1 / old_count + 1 / count))
    least = max(_MIN_RISE, (_MIN_FACTOR - 1) * before, _MIN_STANDARD_ERRORS * error)
    return now - before > least
