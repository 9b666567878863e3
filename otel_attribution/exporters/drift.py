"""Notice when scores stop looking as they did at calibration. It warns, and changes no score."""

from collections import deque

from otel_attribution.schemas.report import Report
from otel_attribution.scoring.manifest import Manifest

WINDOW_RUNS = 200
MIN_RUNS = 100
HIGH_SCORE = 0.9
# Above the expected share of high scores. Over MIN_RUNS, that is four standard errors or more.
MARGIN = 0.2


class DriftWatch:
    """Follows the share of recent runs that score high, or that the bundle does not know at all."""

    def __init__(self, manifest: Manifest) -> None:
        made = manifest.provenance
        failed = made.failed_runs / max(made.failed_runs + made.healthy_runs, 1)
        self._expected = failed + (1 - failed) * (1 - HIGH_SCORE)
        self._is_calibrated = manifest.calibration is not None
        self._recent: deque[bool] = deque(maxlen=WINDOW_RUNS)
        self.is_drifting = False

    def add(self, report: Report) -> str | None:
        """A warning when drift begins. It is not repeated until the scores have settled again."""
        if not self._is_calibrated or report.status != "complete":
            return None
        self._recent.extend(run.score > HIGH_SCORE or not report.calibrated for run in report.runs)
        if len(self._recent) < MIN_RUNS:
            return None
        share = sum(self._recent) / len(self._recent)
        was_drifting = self.is_drifting
        self.is_drifting = share > self._expected + (MARGIN / 2 if was_drifting else MARGIN)
        if was_drifting or not self.is_drifting:
            return None
        return (
            f"scores have drifted: {share:.0%} of the last {len(self._recent)} runs are unusual, "
            f"against at most {self._expected:.0%} at calibration; unless the app is failing, it "
            "has changed, so train or calibrate on recent runs"
        )
