"""Run the Tree-LSTM VAE with onnxruntime, and measure how far each step is from its prediction."""

import os
from collections.abc import Sequence
from math import log
from typing import Any

import numpy as np
from pydantic import BaseModel

from otel_attribution.scoring import residuals as declared
from otel_attribution.scoring.text.encoders import EncoderName, Floats, name_encoder
from otel_attribution.scoring.vae_inputs import MEASURES, SHORT, Indices, VaeInputs, levels

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read on import.

import onnxruntime

HIDDEN = 128
# The columns of the decoder's `details`. The paper's configuration has only the first two groups.
MEANS = slice(0, len(MEASURES))
LOG_SPREADS = slice(MEANS.stop, 2 * len(MEASURES))
CONTENT = slice(LOG_SPREADS.stop, LOG_SPREADS.stop + SHORT)
STOP = CONTENT.stop
# The least spread of each measure's logarithm: no model is surer than 10% or, for latency, 25%.
MIN_SPREADS = np.array([0.1, 0.1, 0.25], np.float32)
UNKNOWN_ACTION = 0
# The one entry with a column for each measure: the logarithm of used over expected.
EXCESS = "excess"
# Widens each spread for alarms: half as much again is no anomaly, however steady a step was.
_ALARM_SPREAD = 0.2


class VaeSpec(BaseModel):
    encoder: EncoderName = "table"
    predictive: bool = True
    actions: list[str] = []  # Class 0 is any other action.
    measures: list[str] = []  # Those that the training runs recorded.
    general: bool = False  # Trained for apps at large, so an unknown action is no surprise.


class Vae:
    def __init__(self, spec: VaeSpec, encoder: bytes, decoder: bytes) -> None:
        self.spec = spec
        self.encoder, self.decoder = encoder, decoder
        self.embed_name = name_encoder(spec.encoder)
        self._encoder, self._decoder = _session(encoder), _session(decoder)
        self._classes = action_classes(spec)
        self._measured = np.where(np.isin(MEASURES, spec.measures), 1, np.nan).astype(np.float32)

    def encode(self, inputs: VaeInputs) -> Floats:
        """Each step's hidden state, which sums up its subtree."""
        states = np.empty((len(inputs.parents), HIDDEN), np.float32)
        hidden = cell = states[:0]
        for rows, places in levels(inputs):
            names = inputs.names[rows]
            children = {"child_hidden": hidden, "child_cell": cell, "places": places}
            if len(places):
                hidden, cell = self._encoder.run(None, {"names": names, **children})
            else:  # Most steps are here. With no children, equal names have equal states.
                firsts, copies = distinct_rows(names)
                found = self._encoder.run(None, {"names": names[firsts], **children})
                hidden, cell = (each.take(copies, 0) for each in found)
            states[rows] = hidden
        return states

    def predict(self, inputs: VaeInputs) -> list[Floats]:
        """Names, details and, if predictive, the log probability of each action."""
        feed = {"hidden": self.encode(inputs)}
        if self.spec.predictive:
            feed |= {"context": inputs.context, "choice": inputs.choice}
        return list(self._decoder.run(None, feed))

    def residuals(self, inputs: VaeInputs) -> dict[str, Floats]:
        """Each residual by step, and their sum. NaN marks a value with no data."""
        names, details, *actions = self.predict(inputs)
        spreads = MIN_SPREADS + np.exp(np.minimum(details[:, LOG_SPREADS], 10))
        excess = (inputs.usage - details[:, MEANS]) * self._measured
        deviations = excess / spreads
        residuals = {declared.NAMES.name: np.square(names - inputs.names).mean(axis=1)}
        if actions:
            classes = classify(inputs.actions.tolist(), self._classes)
            action = -actions[0][np.arange(len(classes)), classes]
            unknown = np.nan if self.spec.general else log(len(self._classes) + 1)
            action[classes == UNKNOWN_ACTION] += unknown
            stop = np.logaddexp(0, -details[:, STOP])
            # Only an ending can come too soon; going on shows in the next step's action.
            stop[inputs.stop != 1] = np.nan
            error = np.square(details[:, CONTENT] - inputs.content).mean(axis=1)
            residuals |= {declared.ACTION.name: action, declared.STOP.name: stop}
            residuals[declared.CONTENT.name] = error
        likelihoods = deviations**2 / 2 + np.log(spreads)
        residuals[declared.VAE.name] = np.nansum([*residuals.values(), *likelihoods.T], axis=0)
        return residuals | usage_residuals(excess, spreads)


def distinct_rows(rows: Floats) -> tuple[Indices, Indices]:
    """The first of each set of equal rows, and each row's place among those."""
    seen: dict[bytes, int] = {}
    firsts = [seen.setdefault(row.tobytes(), index) for index, row in enumerate(rows)]
    distinct = np.array(list(seen.values()))
    return distinct, distinct.searchsorted(firsts)


def usage_residuals(excess: Floats, spreads: Floats) -> dict[str, Floats]:
    deviations = excess / (spreads + _ALARM_SPREAD)
    return {name: deviations[:, column] for column, name in enumerate(MEASURES)} | {EXCESS: excess}


def action_classes(spec: VaeSpec) -> dict[str, int]:
    return {action: number for number, action in enumerate(spec.actions, 1)}


def classify(actions: Sequence[str], classes: dict[str, int]) -> Indices:
    return np.array([classes.get(action, UNKNOWN_ACTION) for action in actions])


def _session(graph: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    # More threads spin while idle, and hang a forked child.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # An arena would keep the memory of the largest trace for ever.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
