"""Notice when a bundle no longer fits its app. It warns, and changes no score."""

from collections import deque

from otel_attribution.schemas.report import Report
from otel_attribution.scoring.manifest import Manifest

WINDOW_RUNS = 200
MIN_RUNS = 100
HIGH_SCORE = 0.9
# Above the expected share of high scores. Over MIN_RUNS, that is four standard errors or more.
MARGIN = 0.2
# Of runs with an agent or a tool that was renamed or added.
CHANGED_SHARE = 0.05
_MAX_NOTICES = 20
_UNKNOWN_APP = "its agents and tools are unknown to the bundle, or content capture was switched"


class DriftWatch:
    """Follows the recent runs that score high, that have new names, or that are of another app."""

    def __init__(self, manifest: Manifest) -> None:
        made = manifest.provenance
        failed = made.failed_runs / max(made.failed_runs + made.healthy_runs, 1)
        self._expected = failed + (1 - failed) * (1 - HIGH_SCORE)
        self._is_calibrated = manifest.calibration is not None
        self._recent: deque[bool] = deque(maxlen=WINDOW_RUNS)
        self._changed: deque[bool] = deque(maxlen=WINDOW_RUNS)
        self._noticed: set[str] = set()
        self.is_drifting = False

    def add(self, report: Report) -> str | None:
        """A warning when drift begins, and at the first run with each change of name."""
        if not self._is_calibrated or report.status != "complete":
            return None
        self._recent.extend(run.score > HIGH_SCORE or not report.calibrated for run in report.runs)
        self._changed.extend(bool(report.changes) for _ in report.runs)
        return self._drift() or self._notice(report)

    def _drift(self) -> str | None:
        """It is not repeated until the scores have settled again."""
        if (count := len(self._recent)) < MIN_RUNS:
            return None
        high, changed = sum(self._recent) / count, sum(self._changed) / count
        was_drifting, slack = self.is_drifting, 0.5 if self.is_drifting else 1.0
        has_high_scores = high > self._expected + slack * MARGIN
        self.is_drifting = has_high_scores or changed > slack * CHANGED_SHARE
        if was_drifting or not self.is_drifting:
            return None
        if has_high_scores:
            return (
                f"scores have drifted: {high:.0%} of the last {count} runs are unusual, against at "
                f"most {self._expected:.0%} at calibration; unless the app is failing, the bundle "
                "no longer fits it, so calibrate on recent runs"
            )
        return (
            f"the bundle no longer fits: {changed:.0%} of the last {count} runs have an agent or a "
            "tool that was renamed or added; calibrate on recent runs"
        )

    def _notice(self, report: Report) -> str | None:
        changes = report.changes if report.calibrated else [_UNKNOWN_APP]
        new = [change for change in changes if change not in self._noticed]
        if not new or len(self._noticed) >= _MAX_NOTICES:
            return None
        self._noticed.update(new)
        left = (
            "The checks that still apply go on"
            if report.calibrated
            else "Only hard evidence counts"
        )
        return (
            f"the bundle no longer fits a run: {'; '.join(new)}. {left} until you calibrate again"
        )
