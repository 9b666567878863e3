import pkgutil
from importlib import import_module

import pytest

import benchmarks
from benchmarks import reading

MODULES = [module.name for module in pkgutil.iter_modules(benchmarks.__path__, "benchmarks.")]


@pytest.mark.parametrize("name", [*MODULES, "benchmarks.accuracy.__main__"])
def test_a_benchmark_imports_and_says_what_it_measures(name):
    assert import_module(name).__doc__


def test_the_reading_benchmark_measures_a_small_input(capsys, monkeypatch):
    monkeypatch.setattr(reading, "INPUTS", [(1, 0)])
    reading.main(0.1)
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split(" | ")[2] for row in rows] == ["read and join", "`analyze --json`"]
