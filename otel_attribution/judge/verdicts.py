"""Saved verdicts. The file is appended to as they come, so an interrupted command loses none."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Final, Literal, TextIO

from pydantic import BaseModel, ValidationError

from otel_attribution._internal.errors import AttributionError, Warn, first_problem
from otel_attribution.ingest.files.json_stream import read_records
from otel_attribution.schemas.report import JudgedError

VERDICT_VERSION: Final = 1
_HINT = "name a new file, or one that --verdicts wrote"

OpenFile = Callable[[Path], AbstractContextManager[TextIO]]


class JudgeRunVerdict(BaseModel):
    span_id: str
    failed: bool
    root_cause_span_id: str | None  # In a run that did not fail, the likeliest cause if it had.
    reasoning: str


class JudgeVerdict(BaseModel):
    """One line of a verdicts file, and of a labels file."""

    version: Literal[1] = VERDICT_VERSION
    trace_id: str
    root_cause_span_id: str | None
    errors: list[JudgedError]
    runs: list[JudgeRunVerdict]
    model: str
    strategy: str
    taxonomy: str
    input_tokens: int
    output_tokens: int
    key: str  # A hash of the model, the settings and the prompts.


class VerdictFile:
    """The newest verdict on each trace. The file may also hold older ones until it is rewritten."""

    def __init__(self, path: Path, warn: Warn) -> None:
        if path.exists() and not path.is_file():
            raise AttributionError(f"{path}: verdicts are read back, so it must be a plain file")
        self._path = path
        self._lock = threading.Lock()  # Guards the file and `_verdicts`.
        self._verdicts = _read(path, warn) if path.exists() else {}

    def get(self, trace_id: str, key: str) -> JudgeVerdict | None:
        verdict = self._verdicts.get(trace_id)
        return verdict if verdict and verdict.key == key else None

    def add(self, verdict: JudgeVerdict) -> None:
        with self._lock:
            self._verdicts[verdict.trace_id] = verdict
            try:
                with self._path.open("a", encoding="utf-8", newline="\n") as stream:
                    stream.write(verdict.model_dump_json() + "\n")
            except OSError as error:
                raise AttributionError(
                    f"cannot write {self._path}: {error.strerror}; choose another path"
                ) from None

    def rewrite(self, open_file: OpenFile) -> None:
        """Without a line that was cut off, or two for one trace, which no labels file may have."""
        with self._lock, open_file(self._path) as stream:
            stream.writelines(each.model_dump_json() + "\n" for each in self._verdicts.values())


def _read(path: Path, warn: Warn) -> dict[str, JudgeVerdict]:
    verdicts: dict[str, JudgeVerdict] = {}
    damaged: list[int] = []
    for record in read_records(path, lambda _: None):
        line, entry = record.line, record.value
        if entry is None:
            damaged.append(line)
            continue
        version = entry.get("version") if isinstance(entry, dict) else None
        if isinstance(version, int) and version > VERDICT_VERSION:
            raise AttributionError(
                f"{path} line {line}: version {version} is newer than {VERDICT_VERSION}; "
                "upgrade otel-attribution"
            )
        try:
            verdict = JudgeVerdict.model_validate(entry)
        except ValidationError as error:
            raise AttributionError(
                f"{path} line {line}: is not a verdict ({first_problem(error)}); {_HINT}"
            ) from None
        verdicts[verdict.trace_id] = verdict
    if damaged and not verdicts:  # It may be some other file, which rewriting would destroy.
        raise AttributionError(f"{path} line {damaged[0]}: is not a verdict; {_HINT}")
    if damaged:
        warn(f"{path} line {damaged[0]}: is damaged and is dropped; its trace is judged again")
    return verdicts
