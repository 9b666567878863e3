import re

import pytest

from tests.integrations.apps import run_python


@pytest.mark.parametrize("command", ["calibrate", "train"])
def test_recorded_runs_fit_a_bundle_that_alerts_on_the_silent_fault(receiver, command):
    if command == "train":
        pytest.importorskip("torch", reason="needs the train extra")
    lines = run_python(["examples/record_train_deploy.py", command], receiver).stdout.splitlines()
    # Training varies with the CPU's rounding, and now and then it sets a few runs aside.
    assert re.search(r"from (19\d|200) healthy runs", "\n".join(lines))
    alerts = [line for line in lines if line.startswith("ALERT")]
    assert "tokens" in alerts[-1]
    assert len(alerts) <= 3  # Each of the ten healthy runs has a 1% chance.
