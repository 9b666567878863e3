import threading

from otel_attribution._internal.caching import cached_property


class Lazy:
    def __init__(self, work):
        self.work = work

    @cached_property
    def value(self):
        return self.work()


def test_a_value_is_worked_out_once():
    lazy = Lazy(object)
    assert lazy.value is lazy.value


def test_a_thread_that_never_finishes_holds_up_no_other_instance():
    """As in a child that was forked while the worker was scoring."""
    entered, released = threading.Event(), threading.Event()
    stuck = Lazy(lambda: entered.set() or released.wait(10))
    thread = threading.Thread(target=lambda: stuck.value)
    thread.start()
    assert entered.wait(10)
    Lazy(released.set).value  # noqa: B018
    thread.join()
    assert stuck.value
