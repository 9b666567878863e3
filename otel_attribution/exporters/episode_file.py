"""Append an episode to a file for each failed or anomalous run of a live app."""

import logging
from collections.abc import Callable

from otel_attribution._internal.rotating_file import LineFile
from otel_attribution.episodes.building import build_episodes
from otel_attribution.schemas.report import Analysis
from otel_attribution.scoring.vae import Vae

_CANNOT_WRITE = "otel-attribution: cannot write %s (%s); episodes are lost until that is fixed"

_logger = logging.getLogger("otel_attribution")


class EpisodeWriter:
    """An observer of the pipeline, which calls it off the app's threads and counts its errors."""

    def __init__(self, file: LineFile, vae: Callable[[], Vae | None], include_text: bool) -> None:
        self._file = file
        self._vae = vae
        self._include_text = include_text
        self._is_failing = False

    def __call__(self, analysis: Analysis) -> None:
        for episode in build_episodes(analysis, self._vae(), include_text=self._include_text):
            try:
                self._file.append(episode.to_line().encode())
            except OSError as error:
                if not self._is_failing:
                    _logger.warning(_CANNOT_WRITE, self._file.path, error.strerror)
                self._is_failing = True
                raise
            self._is_failing = False
