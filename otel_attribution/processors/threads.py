"""The processor's own threads."""

import threading
from collections.abc import Callable

from otel_attribution._internal.sdk import suppress_instrumentation


def start_thread(name: str, work: Callable[[], object]) -> None:
    def run() -> None:
        suppress_instrumentation()  # Or each export would make spans to export, for ever.
        work()

    threading.Thread(target=run, name=f"otel-attribution-{name}", daemon=True).start()
