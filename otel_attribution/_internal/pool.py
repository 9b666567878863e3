"""A pool of threads for calls that may hang."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Pool:
    """Daemon threads: a `ThreadPoolExecutor` would keep Ctrl-C and exit waiting for a hung call."""

    def __init__(self, threads: int, name: str) -> None:
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[Any], Any], Any] | None] = (
            SimpleQueue()
        )
        # All start now, because a process that has begun to exit can start none.
        for _ in range(threads):
            threading.Thread(
                target=self._serve, name=f"otel-attribution-{name}", daemon=True
            ).start()

    def submit(self, work: Callable[[Item], Result], item: Item) -> Future[Result]:
        future: Future[Result] = Future()
        self._jobs.put((future, work, item))
        return future

    def close(self) -> None:
        """The threads end once the submitted work has. It does not wait for them."""
        self._jobs.put(None)

    def _serve(self) -> None:
        while job := self._jobs.get():
            future, work, item = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(work(item))
                except BaseException as error:
                    future.set_exception(error)
            del job, future, work, item  # An idle thread must not keep a trace in memory.
        self.close()  # For the next thread.
