from dataclasses import replace
from random import Random

import numpy as np
import pytest
import torch

from otel_attribution.schemas.steps import Run, Step, StepKind
from otel_attribution.scoring.feature_extractor import prepare
from otel_attribution.scoring.text.encoders import name_encoder
from otel_attribution.scoring.vae import VaeSpec
from otel_attribution.scoring.vae_inputs import join
from otel_attribution.training.synthetic import generate_runs
from otel_attribution.training.vae.export import export
from otel_attribution.training.vae.model import TreeVae
from otel_attribution.training.vae.train_loop import Schedule, fit_spec, fit_vae

APP = 2
SHORT_SCHEDULE = Schedule(min_updates=120, max_updates=120)


def features(run):
    return prepare([run], name_encoder("table"))[0].vae_inputs


def tree(parents):
    rng = Random(len(parents))
    steps = [
        Step(
            f"{index:016x}",
            parent,
            rng.choice(list(StepKind)),
            rng.choice(["planner", "coder", "检查员"]),
            rng.choice(["chat", "runTests", "never_seen_tool"]),
            index,
            index + rng.randrange(10**9),
            input_tokens=rng.randrange(9000),
        )
        for index, parent in enumerate(parents)
    ]
    return features(Run(steps, steps[0].span_id, task="Fix the build"))


def untrained(predictive=True):
    torch.manual_seed(0)
    sample = tree([-1] + [0] * 30)
    spec = fit_spec([sample], VaeSpec(predictive=predictive))
    return TreeVae(spec, sample.names.shape[1]).eval()


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


@pytest.fixture(scope="module")
def model():
    runs = list(map(features, generate_runs(80, 1, APP)))
    return fit_vae(runs, VaeSpec(), SHORT_SCHEDULE, seed=0)


@pytest.fixture(scope="module")
def held_out():
    return generate_runs(20, 2, APP)


SHAPES = {
    "one node": [-1],
    "chain": list(range(-1, 1999)),
    "siblings": [-1] + [0] * 2000,
    "random": [-1] + [Random(n).randrange(n) for n in range(1, 300)],
}


@pytest.mark.parametrize("predictive", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_onnx_agrees_with_torch(shape, predictive):
    model, run = untrained(predictive), tree(SHAPES[shape])
    with torch.no_grad():
        expected = model.decode(model.mean(model.encode(run)), run)
    for ours, theirs in zip(export(model).predict(run), expected, strict=True):
        np.testing.assert_allclose(ours, theirs.numpy(), atol=1e-4, rtol=0)


def test_encoder_is_a_child_sum_tree_lstm():
    """Against Tai et al.'s equations, one node at a time."""
    model, run = untrained(), tree(SHAPES["random"][:40])
    inputs = model.project(torch.from_numpy(run.names))

    def node(index):
        children = [node(child) for child in np.flatnonzero(run.parents == index)]
        summed = sum((hidden for hidden, _ in children), torch.zeros(128))
        admit, emit, update = model.gates(torch.cat([inputs[index], summed])).chunk(3)
        cell = admit.sigmoid() * update.tanh()
        for hidden, kept in children:
            gate = model.forget_own(inputs[index]) + model.forget_child(hidden)
            cell = cell + gate.sigmoid() * kept
        return emit.sigmoid() * cell.tanh(), cell

    np.testing.assert_allclose(export(model).encode(run)[0], node(0)[0].detach(), atol=1e-5)


def test_a_batch_scores_as_its_runs_do_alone(model, held_out):
    vae, runs = export(model), list(map(features, held_out[:5]))
    alone = np.concatenate([vae.residuals(run)["vae"] for run in runs])
    np.testing.assert_allclose(vae.residuals(join(runs))["vae"], alone, atol=1e-3)


def with_step(run, index, **changes):
    steps = list(run.steps)
    steps[index] = replace(steps[index], **changes)
    return replace(run, steps=steps)


def last_chat(run):
    return max(i for i, step in enumerate(run.steps) if step.kind is StepKind.LLM)


def test_a_steps_own_tokens_reach_neither_the_encoder_nor_its_prediction(model, held_out):
    vae, run = export(model), held_out[0]
    index = next(i for i, step in enumerate(run.steps) if step.kind is StepKind.LLM)
    before = features(run)
    after = features(with_step(run, index, input_tokens=10**6, output_tokens=1))
    assert not np.array_equal(before.usage[index], after.usage[index])
    assert np.array_equal(vae.encode(before), vae.encode(after))
    for old, new in zip(vae.predict(before), vae.predict(after), strict=True):
        assert np.array_equal(old[index], new[index])


def test_training_lowers_held_out_loss(model, held_out):
    runs = join(list(map(features, held_out)))
    start = TreeVae(model.spec, runs.names.shape[1]).eval()
    assert model.loss(runs) < start.loss(runs) - 2


def test_multiplying_a_steps_tokens_raises_its_score(model, held_out):
    vae = export(model)
    for run in held_out:
        index = last_chat(run)
        blown = with_step(run, index, output_tokens=20 * run.steps[index].output_tokens)
        before, after = (vae.residuals(features(each))["vae"][index] for each in (run, blown))
        assert after > before + 3


def test_rewiring_a_steps_parent_raises_its_score(model, held_out):
    vae, rises = export(model), []
    for run in held_out:
        deep = [i for i, s in enumerate(run.steps) if s.kind is StepKind.LLM and s.parent > 0]
        moved = with_step(run, deep[0], parent=0)
        before, after = (vae.residuals(features(each))["vae"][deep[0]] for each in (run, moved))
        rises.append(after - before)
    assert min(rises) > 0


def test_a_term_without_data_is_masked(model, held_out):
    run = held_out[0]
    index = last_chat(run)
    terms = export(model).residuals(features(with_step(run, index, input_tokens=None)))
    assert np.isnan(terms["input_tokens"][index])
    assert np.isfinite(terms["vae"][index])


def test_a_model_that_saw_no_tokens_does_not_judge_them(held_out):
    runs = list(map(features, held_out))
    for run in runs:
        run.usage[:, :2] = np.nan
    vae = export(fit_vae(runs, VaeSpec(), Schedule(min_updates=2, max_updates=2), seed=0))
    assert vae.spec.measures == ["latency"]
    assert np.isnan(vae.residuals(features(held_out[0]))["output_tokens"]).all()


def test_the_seed_fixes_the_model(held_out):
    runs, schedule = list(map(features, held_out)), Schedule(min_updates=3, max_updates=3)
    first, again, other = (export(fit_vae(runs, VaeSpec(), schedule, seed)) for seed in (1, 1, 2))
    assert first.encoder == again.encoder != other.encoder
