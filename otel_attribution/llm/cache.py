"""Replies that were paid for: in memory, and in a journal from which a command resumes."""

import json
import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.llm.chat import ChatModel, Completion

JOURNAL_VERSION = 1


class ReplyStore:
    """Replies by key, starting with those `saved` or in the `journal`. Threads may share it."""

    def __init__(
        self,
        journal: Path | None = None,
        *,
        saved: Mapping[str, Completion] | None = None,
        max_size: float = math.inf,
    ) -> None:
        self._journal = journal
        self._max_size = max_size
        self._lock = threading.Lock()  # Guards the journal and changes to `_replies`.
        self._replies = dict(_read(journal) if journal and journal.exists() else saved or {})
        self._loaded = len(self._replies)
        self.unused = set(self._replies)  # The keys that it started with and nobody has asked for.

    @property
    def reused(self) -> int:
        return self._loaded - len(self.unused)

    def get(self, key: str) -> Completion | None:
        self.unused.discard(key)
        return self._replies.get(key)

    def add(self, key: str, reply: Completion) -> Completion:
        """The first reply under a key stands, so that a resumed run sees what this one saw."""
        with self._lock:
            if self._journal and key not in self._replies:
                entry = {"version": JOURNAL_VERSION, "key": key, "answer": reply.text}
                entry |= {"cut": True} if reply.is_cut else {}
                with self._journal.open("a", encoding="utf-8") as stream:
                    # The line break comes first, to part this line from one that a crash cut short.
                    stream.write(f"\n{json.dumps(entry)}")
            reply = self._replies.setdefault(key, reply)
            if len(self._replies) > self._max_size:
                del self._replies[next(iter(self._replies))]
            return reply

    def recall(self, question: object, fetch: Callable[[], Completion]) -> Completion:
        key = sha256(json.dumps(question).encode()).hexdigest()
        return self.get(key) or self.add(key, fetch())

    def cached(self, name: str, model: ChatModel) -> ChatModel:
        """`model`, asked each question once."""
        return lambda messages: self.recall([name, [*map(dict, messages)]], lambda: model(messages))


def _read(journal: Path) -> Iterator[tuple[str, Completion]]:
    for line in journal.read_bytes().splitlines():
        # A damaged line costs only the call that must be made again.
        with suppress(ValueError, KeyError, TypeError, RecursionError):
            entry = json.loads(line)
            if entry["version"] > JOURNAL_VERSION:
                raise AttributionError(
                    f"{journal} was written by a newer release; upgrade, or delete the file"
                )
            if isinstance(entry["key"], str) and isinstance(entry["answer"], str):
                yield entry["key"], Completion(entry["answer"], is_cut=entry.get("cut") is True)
