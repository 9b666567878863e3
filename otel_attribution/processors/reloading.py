"""The live analyzer, which is replaced whole when a new bundle appears in its folder."""

import logging
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from otel_attribution._internal.errors import AttributionError, type_and_place
from otel_attribution._internal.gil import pace
from otel_attribution.analysis import Analyzer
from otel_attribution.bundle import MANIFEST, PARTS
from otel_attribution.error_graph.inference import BUNDLE_GRAPH
from otel_attribution.processors.exit_guard import exit_guard
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.rules import Rules
from otel_attribution.schemas.steps import Run, Step, StepKind, Trace

# A bad bundle is tried again after this many checks, in case the fault was the disk's.
_RETRY_CHECKS = 30
_KINDS = (StepKind.AGENT, StepKind.LLM, StepKind.TOOL)

# Each file's inode, size and times, or None if it is missing.
Fingerprint = tuple[tuple[int, ...] | None, ...]

_logger = logging.getLogger("otel_attribution")


class ReloadingAnalyzer:
    """It holds no thread and no lock, so a forked child can go on with it."""

    def __init__(self, folder: Path | None, rules: Rules, is_optional: bool = False) -> None:
        # Absolute, as the app may change its directory. Not resolved, as a link may be moved.
        self.folder = folder and folder.expanduser().absolute()
        self.on_swap: Callable[[Analyzer], object] = lambda _: None
        self._rules = rules
        self._loaded: Fingerprint | None = self._fingerprint()
        self._rejected: Fingerprint | None = None
        self._rejections = 0
        try:
            self.current = Analyzer(folder, rules)
        except AttributionError:
            if not is_optional:
                raise
            self.current, self._loaded = Analyzer(None, rules), None
        self._inherited: list[Analyzer] = []

    def analyze(self, traces: Sequence[Trace]) -> list[Analysis]:
        return self.current.analyze(traces, rank_healthy=False)

    def keep_inherited(self) -> None:
        """Call it in a forked child, which could hang if it freed its parent's model."""
        self._inherited.append(self.current)

    def watch(
        self, seconds: float, stopped: threading.Event, failed: Callable[[Exception], object]
    ) -> None:
        """One thread of each process runs this."""
        pace(lambda: False)
        while not stopped.wait(seconds):
            with exit_guard.working():
                if error := self.check():
                    failed(error)

    def check(self) -> Exception | None:
        """Swap in the folder's bundle if it is new and sound. Gives a bad one's error, once."""
        found = self._fingerprint()  # First, so that a change during loading is seen next time.
        if found == self._loaded or (self._loaded is None and not any(found)):
            self._rejected = None
            return None
        self._rejections = self._rejections + 1 if found == self._rejected else 0
        self._rejected = found
        if self._rejections % _RETRY_CHECKS > 1:
            return None
        try:
            self._swap(_verified(Analyzer(self.folder, self._rules)))
        except Exception as error:
            # Not at the first failure: the files may be halfway through being copied.
            if self._rejections != 1:
                return None
            problem = error if isinstance(error, AttributionError) else type_and_place(error)
            version = self.current.bundle.manifest.version
            _logger.warning("otel-attribution: still scoring with bundle %s: %s", version, problem)
            return error
        self._loaded = found
        return None

    def _swap(self, analyzer: Analyzer) -> None:
        before, after = self.current.bundle.manifest.version, analyzer.bundle.manifest.version
        self.current = analyzer
        if after != before:
            self.on_swap(analyzer)
            _logger.info(
                "otel-attribution: now scoring with bundle %s, from %s", after, self.folder
            )

    def _fingerprint(self) -> Fingerprint:
        folder = self.folder
        return tuple(_stat(folder / name) for name in (MANIFEST, *PARTS, BUNDLE_GRAPH) if folder)


def _stat(path: Path) -> tuple[int, ...] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _verified(analyzer: Analyzer) -> Analyzer:
    """Checksums do not show that a bundle can score. This also warms it up off the worker."""
    steps = [
        Step(f"{index:016x}", 0 if index else -1, kind, "agent", kind.value, index, index + 1)
        for index, kind in enumerate(_KINDS)
    ]
    # Left open, so that no check of the user's is called on a run that never happened.
    steps[0].end_ns = None
    analyzer.analyze([Trace("", [Run(steps, steps[0].span_id)])])
    return analyzer
