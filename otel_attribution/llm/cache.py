"""Remember paid-for answers in a file, so that an interrupted command resumes where it stopped."""

import json
import threading
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.llm.chat import ChatModel, Completion, Messages

JOURNAL_VERSION = 1


class Journal:
    """Answers by a digest of their question, one JSON line each. Threads may share it."""

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._answers: dict[str, str] = {}
        self._lock = threading.Lock()  # Guards the file.
        if path and path.exists():
            self._load(path)
        self._unasked = set(self._answers)
        self._loaded = len(self._answers)

    @property
    def reused(self) -> int:
        """How many of the answers that were already in the file have been used."""
        return self._loaded - len(self._unasked)

    def recall(self, question: object, find: Callable[[], str]) -> str:
        key = sha256(json.dumps(question).encode()).hexdigest()
        self._unasked.discard(key)
        if key not in self._answers:
            answer = find()
            with self._lock:
                # Two threads may have asked at once; a resumed run must see what this one saw.
                if key not in self._answers:
                    self._append({"version": JOURNAL_VERSION, "key": key, "answer": answer})
                    self._answers[key] = answer
        return self._answers[key]

    def _append(self, entry: object) -> None:
        if self.path:
            with self.path.open("a", encoding="utf-8") as stream:
                # The line break comes first, to part this line from one that a crash cut short.
                stream.write(f"\n{json.dumps(entry)}")

    def _load(self, path: Path) -> None:
        for line in path.read_bytes().splitlines():
            # A damaged line costs only the call that must be made again.
            with suppress(ValueError, KeyError, TypeError, RecursionError):
                entry = json.loads(line)
                if entry["version"] > JOURNAL_VERSION:
                    raise AttributionError(
                        f"{path} was written by a newer release; upgrade, or delete the file"
                    )
                if isinstance(entry["answer"], str):
                    self._answers[entry["key"]] = entry["answer"]


class JournalledModel:
    """A model that is asked each question once."""

    def __init__(self, model: ChatModel, name: str, journal: Journal) -> None:
        self._model, self._name, self._journal = model, name, journal

    def complete(self, messages: Messages) -> Completion:
        question = [self._name, [dict(message) for message in messages]]
        return Completion(
            self._journal.recall(question, lambda: self._model.complete(messages).text)
        )
