"""A program written against the latest release keeps working. The surface may grow."""

import json
from pathlib import Path

import pytest

from tests.surface.describe import PARTS, REQUIRED

RELEASED = json.loads(Path(__file__).with_name("release.json").read_text())


def breaks(released, current):
    found = [
        f"{name}: was {value!r}, is {current.get(name, 'missing')!r}"
        for name, value in released.items()
        if name not in current or value not in (current[name], REQUIRED)
    ]
    for name in current.keys() - released.keys():
        if current[name] == REQUIRED and name.rpartition(" ")[0] in released:
            found.append(f"{name}: is new and required")
    return found


@pytest.mark.parametrize("part", PARTS)
def test_nothing_that_was_released_is_removed_or_changed(part):
    assert breaks(RELEASED[part.__name__], dict(part())) == []


@pytest.mark.parametrize(
    ("current", "is_break"),
    [
        ({"f()": True, "f() a": REQUIRED, "f() b": "1", "f() c": "None"}, False),
        ({"f()": True, "f() a": "0", "f() b": "1", "g()": True, "g() a": REQUIRED}, False),
        ({"f()": True, "f() b": "1"}, True),
        ({"f()": True, "f() a": REQUIRED, "f() b": "2"}, True),
        ({"f()": True, "f() a": REQUIRED, "f() b": REQUIRED}, True),
        ({"f()": True, "f() a": REQUIRED, "f() b": "1", "f() c": REQUIRED}, True),
    ],
)
def test_growth_passes_and_an_incompatible_change_does_not(current, is_break):
    assert bool(breaks({"f()": True, "f() a": REQUIRED, "f() b": "1"}, current)) == is_break
