from types import SimpleNamespace

import numpy as np
import pytest

from otel_attribution.scoring.feature_extractor import RunFeatures
from otel_attribution.scoring.feature_table import feature_table
from otel_attribution.training.cross_validation import OutOfFoldExample
from otel_attribution.training.examples import Example
from otel_attribution.training.outliers import set_aside_outliers


def held_out_with(values):
    prepared = SimpleNamespace(parsed=SimpleNamespace(run=SimpleNamespace(crashed=False)))
    features = RunFeatures(prepared, feature_table(), values, None, {}, "known_task")
    return OutOfFoldExample(Example(prepared, None, {}), features, fold=0)


@pytest.mark.parametrize(
    ("feature", "set_aside"), [("latency", [0, 1, 2, 3]), ("stop", []), ("vae", [])]
)
def test_a_subtle_outlier_is_set_aside_only_along_with_several_plain_ones(feature, set_aside):
    columns = feature_table().columns
    values = np.full((200, 10, len(columns)), np.nan, np.float32)
    for name in ("vae", "latency", "action", "stop"):
        values[:, :, columns[name]] = np.random.default_rng(0).normal(0, 1, (200, 10))
    values[:3, 0, columns[feature]] = 100
    values[3, 0, columns["action"]] = 6
    held_out = list(map(held_out_with, values))
    examples = [each.example for each in held_out]
    set_aside_outliers(held_out, examples, lambda _: True)
    assert [index for index, example in enumerate(examples) if example.set_aside] == set_aside
