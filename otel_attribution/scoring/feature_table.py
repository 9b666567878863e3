"""The columns of a run's feature matrix: the residuals, then the signals now in `SIGNALS`."""

from functools import lru_cache
from typing import get_args

import numpy as np

from otel_attribution.scoring.features import Family, Feature, Kind, Signal
from otel_attribution.scoring.residuals import RESIDUALS
from otel_attribution.scoring.signals import SIGNALS

RESIDUAL_COLUMNS, SIGNAL_COLUMNS = slice(len(RESIDUALS)), slice(len(RESIDUALS), None)


class FeatureTable:
    """It never changes, so a run keeps its columns if a signal is added while it is scored."""

    def __init__(self, signals: tuple[Signal, ...]) -> None:
        self.signals = signals
        self.features: dict[str, Feature] = {each.name: each for each in (*RESIDUALS, *signals)}
        self.columns = {name: column for column, name in enumerate(self.features)}
        self.hard_weights = {each.name: each.hard_weight for each in signals}
        # The features that can flag a run alone.
        self.alarms = [each for each in self.features.values() if each.alarm_share]
        self.alarm_columns = np.array([self.columns[each.name] for each in self.alarms])
        self.log_shares = np.log([each.alarm_share for each in self.alarms])
        self.total_share = sum(each.alarm_share for each in self.alarms)
        # Each family's places in `alarms`.
        self.families: dict[Family, list[int]] = {
            family: places
            for family in get_args(Family)
            if (places := [i for i, each in enumerate(self.alarms) if each.family == family])
        }


_table_of = lru_cache(1)(FeatureTable)


def feature_table() -> FeatureTable:
    return _table_of(tuple(SIGNALS.values()))


def kind_of(name: str) -> Kind | None:
    """None also for a name that is no longer declared, as a stored episode may hold."""
    feature = feature_table().features.get(name)
    return feature.kind if feature else None
