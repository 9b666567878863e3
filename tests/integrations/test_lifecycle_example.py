import re

import pytest

from tests.integrations.apps import run_python


@pytest.mark.parametrize(("command", "runs"), [("calibrate", 200), ("train", 120)])
def test_recorded_runs_fit_a_bundle_that_alerts_on_the_silent_fault(receiver, command, runs):
    if command == "train":
        pytest.importorskip("torch", reason="needs the train extra")
    output = run_python(["examples/record_train_deploy.py", command, runs], receiver).stdout
    # Training varies with the CPU's rounding, and now and then it sets a few runs aside.
    assert runs - 10 <= int(re.search(r"from (\d+) healthy runs", output)[1]) <= runs
    alerts = [line for line in output.splitlines() if line.startswith("ALERT")]
    assert "tokens" in alerts[-1]
    assert len(alerts) <= 3  # Each of the ten healthy runs has a 1% chance.


def test_running_app_takes_up_the_bundle_that_the_scheduled_command_writes(receiver):
    output = run_python(["examples/scheduled_refresh.py"], receiver).stdout
    before, after = re.findall(r"calibrated: (.*)", output)
    assert before == "False; flagged: no"
    assert re.fullmatch("True; flagged: .* tokens", after)
