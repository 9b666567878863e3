"""Write a trained model as two ONNX graphs: one level of the tree, and the decoder.

The graphs are written out rather than traced, so that they take trees of any shape and do not
change with torch's exporter. A test holds them equal to the model.
"""

import onnx
from onnx import numpy_helper, parser

from otel_attribution.scoring.vae import HIDDEN, Vae
from otel_attribution.training.vae.model import TreeVae

_HEADER = '<ir_version: 8, opset_import: ["" : 18]>'


def _linear(layer: str, value: str) -> str:
    return f"Gemm <transB = 1> ({value}, {layer}_weight, {layer}_bias)"


def _mlp(head: str, value: str, result: str) -> str:
    return f"""
        {head}_inner = {_linear(f"{head}_0", value)}
        {head}_active = Relu({head}_inner)
        {result} = {_linear(f"{head}_2", f"{head}_active")}"""


_LEVEL = f"""
    level (float[N, W] names, float[M, {HIDDEN}] child_hidden, float[M, {HIDDEN}] child_cell,
           int64[M] places) => (float[N, {HIDDEN}] hidden, float[N, {HIDDEN}] cell) {{
        own = {_linear("project", "names")}
        nothing = Sub(own, own)
        last = Constant <value_ints = [1]> ()
        targets = Unsqueeze(places, last)
        summed = ScatterND <reduction = "add"> (nothing, targets, child_hidden)
        joined = Concat <axis = 1> (own, summed)
        gates = {_linear("gates", "joined")}
        admit, emit, update = Split <axis = 1, num_outputs = 3> (gates)

        from_own = {_linear("forget_own", "own")}
        from_parent = Gather(from_own, places)
        from_child = {_linear("forget_child", "child_hidden")}
        forget = Add(from_parent, from_child)
        forget_gate = Sigmoid(forget)
        kept = Mul(forget_gate, child_cell)

        admit_gate = Sigmoid(admit)
        candidate = Tanh(update)
        admitted = Mul(admit_gate, candidate)
        cell = ScatterND <reduction = "add"> (admitted, targets, kept)
        emit_gate = Sigmoid(emit)
        squashed = Tanh(cell)
        hidden = Mul(emit_gate, squashed)
    }}"""

_DECODER = f"""
    decoder (float[N, {HIDDEN}] hidden) => (float[N, W] names, float[N, D] details) {{
        latent = {_linear("mean", "hidden")}
        {_mlp("names", "latent", "names")}
        {_mlp("details", "latent", "details")}
    }}"""

_PREDICTIVE_DECODER = f"""
    decoder (float[N, {HIDDEN}] hidden, float[N, C] context, float[N, S] choice)
        => (float[N, W] names, float[N, D] details, float[N, A] actions) {{
        latent = {_linear("mean", "hidden")}
        before = {_linear("situation", "context")}
        situation = Relu(before)
        joined = Concat <axis = 1> (latent, situation, choice)
        {_mlp("names", "latent", "names")}
        {_mlp("details", "joined", "details")}
        {_mlp("actions", "situation", "logits")}
        actions = LogSoftmax <axis = 1> (logits)
    }}"""


def export(model: TreeVae) -> Vae:
    decoder = _PREDICTIVE_DECODER if model.spec.predictive else _DECODER
    return Vae(model.spec, _with_weights(_LEVEL, model), _with_weights(decoder, model))


def _with_weights(text: str, model: TreeVae) -> bytes:
    built = parser.parse_model(_HEADER + text)
    used = {name for node in built.graph.node for name in node.input}
    for key, weights in model.state_dict().items():
        if (name := key.replace(".", "_")) in used:
            built.graph.initializer.append(numpy_helper.from_array(weights.numpy(), name))
    onnx.checker.check_model(built)
    return bytes(built.SerializeToString())
