import pytest

from otel_attribution import AttributionError, register_signal
from tests.support.trace_files import write


def test_rules_apply_to_a_live_signal_and_a_broken_one_is_counted(
    make_app, meters, tmp_path, request, caplog
):
    request.addfinalizer(register_signal(lambda step, run: bool(step.tool), name="no_tools"))
    request.addfinalizer(register_signal(lambda step, run: 1 / 0, name="broken"))
    rules = write(tmp_path / "rules.toml", '[[mute]]\nsignal = "no_tools"\nagent = "trusted"')
    reports = []
    app = make_app(rules=rules, on_anomaly=reports.append)
    app.run("trusted")
    app.run("other")
    assert app.processor.shutdown()
    assert [(r.root_cause.agent, r.root_cause.signal) for r in reports] == [("other", "no_tools")]
    assert meters.totals("attribution.processor.errors", "stage") == {"signal": 2}
    assert "the signal broken raised ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("setting", ["rules", "plugins"])
def test_missing_file_raises_at_construction(make_app, setting):
    with pytest.raises(AttributionError, match="nowhere"):
        make_app(**{setting: "nowhere"})
