from types import SimpleNamespace

import numpy as np
import pytest

from otel_attribution.scoring.feature_extractor import CHANNELS, COLUMNS
from otel_attribution.training.outliers import set_aside_outliers


def view_of(channels):
    example = SimpleNamespace(healthy=True, success=None, set_aside=False)
    example.prepared = SimpleNamespace(parsed=SimpleNamespace(run=SimpleNamespace(crashed=False)))
    features = SimpleNamespace(values=channels, familiarity="known_task")
    return SimpleNamespace(example=example, features=features)


@pytest.mark.parametrize(("channel", "set_aside"), [("latency", [0, 1]), ("vae", [])])
def test_only_a_run_that_goes_itself_takes_a_subtler_one_along(channel, set_aside):
    channels = np.full((200, 10, len(CHANNELS)), np.nan, np.float32)
    for name in ("vae", "latency", "action"):
        channels[:, :, COLUMNS[name]] = np.random.default_rng(0).normal(0, 1, (200, 10))
    channels[0, 0, COLUMNS[channel]] = 100
    channels[1, 0, COLUMNS["action"]] = 6
    views = list(map(view_of, channels))
    set_aside_outliers(views, [view.example for view in views], lambda _: True)
    assert [index for index, view in enumerate(views) if view.example.set_aside] == set_aside
