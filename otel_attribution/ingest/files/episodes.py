"""Read episode files: one JSON object a line, an array of them, or one indented object."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from otel_attribution._internal.errors import InputError, Warn, first_problem
from otel_attribution.ingest.files.json_stream import JsonSyntaxError, read_records
from otel_attribution.ingest.files.problems import FileProblems
from otel_attribution.ingest.files.source import STDIN, display_name
from otel_attribution.schemas.episode import EPISODE_VERSION, Episode

_HINT = "if it holds traces, run: otel-attribution episodes PATH | otel-attribution cluster -"


class _NoEpisodes(InputError):
    pass


def read_episodes(path: Path, warn: Warn) -> Iterator[Episode]:
    """The episodes in a file, a folder or "-". A damaged line costs a warning and nothing else."""
    if str(path) == STDIN or not path.is_dir():
        yield from _read_file(path, warn)
        return
    for file in sorted(path.rglob("*")):
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(path).parts):
            try:
                yield from _read_file(file, warn)
            except _NoEpisodes as error:
                warn(f"skipped {error}")


def _read_file(path: Path, warn: Warn) -> Iterator[Episode]:
    name = display_name(path)
    problems, found = FileProblems(name), False
    for record in read_records(path, lambda error: warn(str(error))):
        episode = record.error or _episode(record.value, name)
        if isinstance(episode, Episode):
            found = True
            yield episode
            continue
        problems.add(episode.at(f"{name} line {record.line}"))
        if problems.unlisted and not found and isinstance(episode, _NoEpisodes):
            break  # No need to parse a gigabyte of traces to its end.
    # A writer that was killed in its first line leaves an episode file all the same.
    foreign = [error for error in problems.listed if not isinstance(error, JsonSyntaxError)]
    if foreign and not found:
        raise _NoEpisodes(foreign[0].problem, foreign[0].hint or _HINT).at(foreign[0].place)
    problems.report(warn)


def _episode(entry: Any, file_name: str) -> Episode | InputError:
    if not isinstance(entry, dict) or "episode_id" not in entry:
        return _NoEpisodes("not an episode")
    if (version := str(entry.get("version"))).isdecimal():
        if int(version) > EPISODE_VERSION:
            problem = f"episode version {version} is newer than {EPISODE_VERSION}"
            raise InputError(problem, "upgrade otel-attribution").at(file_name)
        entry["version"] = int(version)
    try:
        return Episode.model_validate(entry)
    except ValidationError as error:
        return InputError(first_problem(error))
