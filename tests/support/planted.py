"""Error events drawn from a known graph, for the graph builder's tests and benchmark."""

import json
from random import Random

from otel_attribution.schemas.graph import Edge

# A chain, a fork and a collider. Each entry is how often the source brings on the target.
PLANTED = {
    ("Formatting Errors", "Context Handling Failures"): 0.6,
    ("Context Handling Failures", "Resource Abuse"): 0.6,
    ("Resource Abuse", "Timeout Issues"): 0.5,
    ("Service Errors", "Tool Output Misinterpretation"): 0.5,
    ("Service Errors", "Goal Deviation"): 0.5,
    ("Tool-related", "Goal Deviation"): 0.5,
}


def draw(count, edges=PLANTED, noise=("Rate Limiting", "Language-only"), seed=0, alone=0.05):
    """Each trace's onsets. `edges` lists a cause before its effects; `alone` is how often an
    effect arises by itself."""
    random = Random(seed)
    targets = {target for _, target in edges}
    names = dict.fromkeys([*noise, *(name for edge in edges for name in edge)])
    traces = []
    for _ in range(count):
        trace = {
            name: random.randrange(20)
            for name in names
            if random.random() < (alone if name in targets else 0.3)
        }
        for (source, target), strength in edges.items():
            if source in trace and random.random() < strength:
                trace[target] = trace[source] + random.randint(1, 5)
        traces.append(trace)
    return traces


def shuffled(traces, seed=0):
    """Each category as often as before, in random traces at random steps."""
    random = Random(seed)
    result = [{} for _ in traces]
    for name in sorted({name for trace in traces for name in trace}):
        for trace in random.sample(result, sum(name in trace for trace in traces)):
            trace[name] = random.randrange(30)
    return result


def write_labels(path, traces):
    lines = (
        {
            "trace_id": f"{number:032x}",
            "errors": [{"category": name, "step": step} for name, step in trace.items()],
        }
        for number, trace in enumerate(traces, 1)
    )
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def pairs(edges):
    return {(edge.source, edge.target) for edge in edges}


def candidates(graph):
    return pairs(edge for edge in graph.edges if edge.candidate)


def edge(source, target, score=0.6, **fields):
    figures = {"precedence": 1, "probability_raising": score**2, "candidate": True}
    return Edge(source=source, target=target, score=score, **(figures | fields))
