"""Keep what we hold out of the app's garbage collections, which stop all its threads."""

import ctypes
import gc
from contextlib import suppress

_untrack = None
with suppress(AttributeError):  # An embedded interpreter may not export its API.
    _untrack = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("PyObject_GC_UnTrack", ctypes.pythonapi))


def untrack(*objects: object) -> None:
    """Leave them to reference counting, as Python does with a tuple of strings.

    Pass only dicts, lists and instances of our own classes that no other code is given, and that
    are in no cycle, since such a cycle is never freed.
    """
    for each in objects:
        if _untrack and gc.is_tracked(each):
            _untrack(each)
