"""DUOTRACE's Child-Sum Tree-LSTM VAE in torch, with an optional predictive decoder."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from otel_attribution.scoring import vae
from otel_attribution.scoring.text.encoders import Floats
from otel_attribution.scoring.vae import HIDDEN, VaeSpec
from otel_attribution.scoring.vae_inputs import (
    CONTEXT_WIDTH,
    MEASURES,
    SHORT,
    Indices,
    VaeInputs,
    levels,
)

LATENT = 64
KL_WEIGHT = 0.01
CONTEXT_DROPOUT = 0.1
# Keeps every action possible, and teaches the class that stands for unknown ones.
LABEL_SMOOTHING = 0.002


class TreeVae(nn.Module):
    def __init__(self, spec: VaeSpec, name_width: int) -> None:
        super().__init__()
        self.spec = spec
        self.project = nn.Linear(name_width, HIDDEN)
        # The input, output and update gates read the children's sum; each child has a forget gate.
        self.gates = nn.Linear(2 * HIDDEN, 3 * HIDDEN)
        self.forget_own = nn.Linear(HIDDEN, HIDDEN)
        self.forget_child = nn.Linear(HIDDEN, HIDDEN)
        self.mean = nn.Linear(HIDDEN, LATENT)
        self.log_variance = nn.Linear(HIDDEN, LATENT)
        self.names = _mlp(LATENT, name_width)
        if spec.predictive:
            self.situation = nn.Linear(CONTEXT_WIDTH, HIDDEN)
            self.details = _mlp(LATENT + HIDDEN + SHORT, vae.STOP + 1)
            self.actions = _mlp(HIDDEN, len(spec.actions) + 1)
        else:
            self.details = _mlp(LATENT, vae.LOG_SPREADS.stop)
        self._classes = vae.action_classes(spec)

    def encode(self, batch: VaeInputs) -> Tensor:
        hidden = cell = torch.zeros(0, HIDDEN)
        states, order = [], []
        for rows, parents in levels(batch):
            names = batch.names[rows]
            if len(parents):
                hidden, cell = self._level(names, hidden, cell, parents)
            else:  # Most steps are here. With no children, equal names have equal states.
                firsts, copies = vae.distinct_rows(names)
                found = self._level(names[firsts], hidden, cell, parents)
                hidden, cell = (each.index_select(0, torch.from_numpy(copies)) for each in found)
            states.append(hidden)
            order.append(rows)
        return torch.cat(states)[np.argsort(np.concatenate(order))]

    def decode(self, latent: Tensor, batch: VaeInputs) -> list[Tensor]:
        if not self.spec.predictive:
            return [self.names(latent), self.details(latent)]
        situation = torch.relu(self.situation(torch.from_numpy(batch.context)))
        situation = functional.dropout(situation, CONTEXT_DROPOUT, self.training)
        details = self.details(torch.cat([latent, situation, torch.from_numpy(batch.choice)], 1))
        # The latent has seen the step, so the action is predicted without it.
        return [self.names(latent), details, self.actions(situation).log_softmax(1)]

    def loss(self, batch: VaeInputs) -> Tensor:
        hidden = self.encode(batch)
        latent, log_variance = self.mean(hidden), self.log_variance(hidden)
        divergence = (latent**2 + log_variance.exp() - 1 - log_variance).mean(1) / 2
        if self.training:
            latent = latent + torch.randn_like(latent) * (log_variance / 2).exp()
        names, details, *actions = self.decode(latent, batch)
        total = (names - torch.from_numpy(batch.names)).square().mean(1)
        total = total + self._usage_loss(details, batch) + KL_WEIGHT * divergence
        if actions:
            total = total + self._prediction_loss(details, actions[0], batch)
        return torch.mean(total)

    def _level(self, names: Floats, hidden: Tensor, cell: Tensor, places: Indices) -> list[Tensor]:
        own, parents = self.project(torch.from_numpy(names)), torch.from_numpy(places)
        zeros = torch.zeros_like(own)
        gates = self.gates(torch.cat([own, zeros.index_add(0, parents, hidden)], 1))
        input_gate, output_gate, update = gates.chunk(3, 1)
        forget = torch.sigmoid(self.forget_own(own)[parents] + self.forget_child(hidden))
        cell = input_gate.sigmoid() * update.tanh() + zeros.index_add(0, parents, forget * cell)
        return [output_gate.sigmoid() * cell.tanh(), cell]

    def _usage_loss(self, details: Tensor, batch: VaeInputs) -> Tensor:
        usage, known = _masked(batch.usage)
        known = known & torch.from_numpy(np.isin(MEASURES, self.spec.measures))
        spreads = torch.from_numpy(vae.MIN_SPREADS) + details[:, vae.LOG_SPREADS].exp()
        likelihood = ((usage - details[:, vae.MEANS]) / spreads).square() / 2 + spreads.log()
        return (likelihood * known).sum(1)

    def _prediction_loss(self, details: Tensor, actions: Tensor, batch: VaeInputs) -> Tensor:
        classes = torch.from_numpy(vae.classify(batch.actions.tolist(), self._classes))
        content, has_content = _masked(batch.content)
        stop, known = _masked(batch.stop)
        stopping = functional.binary_cross_entropy_with_logits(
            details[:, vae.STOP], stop, reduction="none"
        )
        return (
            functional.cross_entropy(
                actions, classes, reduction="none", label_smoothing=LABEL_SMOOTHING
            )
            + ((details[:, vae.CONTENT] - content).square() * has_content).mean(1)
            + stopping * known
        )


def _mlp(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, outputs))


def _masked(values: Floats) -> tuple[Tensor, Tensor]:
    tensor = torch.from_numpy(values)
    return tensor.nan_to_num(), ~tensor.isnan()
