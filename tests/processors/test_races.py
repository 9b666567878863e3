"""Orders of events between threads that are rare in life, and forced here."""

import math
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor

import pytest

from otel_attribution._internal import gil
from otel_attribution.processors.byte_queue import ByteQueue
from tests.processors.harness import WAIT


def test_item_that_was_overtaken_inside_put_still_wakes_the_reader():
    queue, is_asleep = ByteQueue(), threading.Event()

    class Wakeups:
        def __init__(self, wakeups):
            self._wakeups, self.put, self.empty = wakeups, wakeups.put, wakeups.empty

        def get(self, timeout=None):
            is_asleep.set()
            return self._wakeups.get(timeout=timeout)

    class Interrupted(deque):
        def append(self, entry):
            if entry[1] == "outer":  # As when the garbage collector ends a span just here.
                queue.put("inner", 10)
                queue.free(queue.take()[1])
                reader.start()
                assert is_asleep.wait(WAIT)
            super().append(entry)

    queue._items, queue._wakeups = Interrupted(), Wakeups(queue._wakeups)
    reader = threading.Thread(target=queue.wait, args=(math.inf, 0, 0), daemon=True)
    queue.put("outer", 10)
    reader.join(WAIT)
    assert not reader.is_alive()


def test_span_that_ends_during_shutdown_is_counted_once(make_pipeline_app, meters):
    app = make_pipeline_app()

    class Closing(str):
        def __sizeof__(self):
            app.processor.shutdown()
            return 1

    app.tool(Closing("t"))
    assert meters.totals("spans", "reason") == {"shutdown": 1}
    assert not app.processor.shutdown()


@pytest.mark.parametrize("method", ["force_flush", "shutdown"])
def test_callback_that_flushes_does_not_wait_for_itself(make_pipeline_app, backend, method):
    results, returned = [], threading.Event()

    def callback(analysis):
        results.append(getattr(app.processor, method)(WAIT * 2000))
        returned.set()

    app = make_pipeline_app(observers=[callback])
    app.run()
    assert returned.wait(WAIT)
    assert (results, len(backend.spans)) == ([True], 3)


def test_observers_make_way_for_the_app(make_pipeline_app):
    turns = []
    app = make_pipeline_app(observers=[lambda analysis: turns.append(gil._turn.ends)])
    app.run()
    assert app.processor.force_flush()
    assert [math.isfinite(ends) for ends in turns] == [True]


def test_threads_that_end_flush_and_shut_down_at_once_count_each_span(
    make_pipeline_app, backend, meters
):
    app = make_pipeline_app(settings={"max_hold_seconds": 0.01})

    def work(number):
        app.run(str(number))
        if number == 150:
            app.processor.shutdown()
        elif number % 7 == 0:
            app.processor.force_flush(WAIT * 2000)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(work, range(200), timeout=WAIT))
    finally:
        sys.setswitchinterval(interval)
    outcomes = meters.totals("spans", "outcome")
    assert outcomes.total() == 600
    sent = [span.context.span_id for span in backend.spans]
    assert len(set(sent)) == len(sent) == 600 - outcomes["dropped"]
