"""How closely one run follows another: dynamic time warping over their steps' embeddings."""

import numpy as np

from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.encoders import Floats, token_table


def alignment(one: ParsedRun, other: ParsedRun) -> float:
    """The mean cosine of paired steps along the cheapest warping path; 1 for equal runs."""
    costs = (1 - _embed(one) @ _embed(other).T).clip(0, 1).tolist()
    # Each cell holds the cost and the length of the cheapest path to it.
    unreachable = (float("inf"), 0)
    above = [(0.0, 0), *[unreachable] * len(costs[0])]
    for row in costs:
        cells = [unreachable]
        for column, cost in enumerate(row):
            total, length = min(above[column], above[column + 1], cells[column])
            cells.append((total + cost, length + 1))
        above = cells
    total, length = above[-1]
    return 1 - total / length


def _embed(parsed: ParsedRun) -> Floats:
    """One unit vector a step: who did what, and with equal weight, its words."""
    table, rows = token_table(), []
    for step, text in zip(parsed.steps, parsed.texts, strict=True):
        action = " ".join([step.agent, step.operator, *(call.name for call in step.tool_calls)])
        words = table.embed_words([*sorted(text.arguments), *text.words])
        rows.append(np.concatenate([table.embed_name(action), words]))
    vectors = np.stack(rows)
    unit: Floats = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
    return unit
