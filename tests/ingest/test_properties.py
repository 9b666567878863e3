"""Seeded property tests: whatever the spans hold, the tree is well formed."""

import copy
import json
import re
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from otel_attribution.ingest import dialects
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.schemas.span import Event, Scope
from tests.support.spans import agent, llm, outcome, span, tool

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=150)

# Every string in the dialects' source, so that a new key or marker is covered unasked.
SOURCES = [*Path(dialects.__file__).parent.glob("*.py")]
SOURCES.append(SOURCES[0].parents[1] / "dialects/messages.py")
WORDS = sorted(
    {
        word.replace("{}", "0")
        for source in SOURCES
        for word in re.findall(r'"([\w.{}]+)"', source.read_text(encoding="utf-8"))
    }
)
KEYS = [word for word in WORDS if "." in word or word in ("metadata", "agent_name", "crew_tasks")]
SCOPES = [word for word in WORDS if "instrumentation" in word] + ["pydantic-ai", "litellm", ""]
EVENTS = ["exception", "gen_ai.choice", "gen_ai.tool.message", "gen_ai.user.message"]
EVENTS += ["attribution.outcome", "gen_ai.evaluation.result"]
MARKERS = [{"openinference.span.kind": kind} for kind in ("LLM", "TOOL", "AGENT", "RETRIEVER", "")]
MARKERS += [{"gen_ai.operation.name": op} for op in ("chat", "execute_tool", "invoke_agent")]
MARKERS += [{"traceloop.span.kind": kind} for kind in ("tool", "workflow")] + [{}]
ODD = [None, True, -1, 3, 10**400, float("nan"), b"\xff", "", "\ud800", '["\\ud800"]', "[" * 5000]
ODD += ['{"a":' * 900 + "1" + "}" * 900, '[{"role": "user", "parts": [{"content": "' + "x" * 99]


def odd_value(random, depth=0):
    shape = random.randrange(6 if depth < 3 else 2)
    if shape < 2:
        return random.choice((ODD, WORDS)[shape])
    items = [odd_value(random, depth + 1) for _ in range(random.randrange(4))]
    value = items if shape % 2 else {random.choice(WORDS): item for item in items}
    return value if shape < 4 else json.dumps(value, default=str)


def odd_attributes(random, keys):
    return {key: odd_value(random) for key in random.sample(keys, random.randrange(len(keys) // 3))}


@SEEDED
@given(st.randoms(use_true_random=True))
def test_odd_content_never_raises_and_gives_clean_text(random):
    made = span(
        random.choice(WORDS),
        attributes=odd_attributes(random, KEYS) | random.choice(MARKERS),
        scope=Scope(random.choice(SCOPES)),
        events=[Event(name, 0, odd_attributes(random, WORDS)) for name in random.sample(EVENTS, 2)],
        dropped_attributes=random.randrange(4) // 3,
    )
    dialects.read(made)  # `parse_span` would turn a dialect's exception into a warning.
    for run in build_trace([parse_span(made, text_limit=50)]).runs:
        (step,) = run.steps
        texts = [step.input, step.output, step.instructions, step.tool_results]
        texts += [call.arguments for call in step.tool_calls]
        assert all(len(text.encode().decode()) <= 50 for text in texts if text)
        assert step.agent.encode()
        assert step.operator.encode()


BUILDERS = [
    lambda **fields: agent("a", **fields),
    lambda **fields: llm(tokens=(5, 1), **fields),
    lambda **fields: tool(None, "f", **fields),
    lambda **fields: span("http", **fields),
    lambda **fields: span("chain", None, {"openinference.span.kind": "CHAIN"}, **fields),
    lambda **fields: span("flow", None, {"gen_ai.operation.name": "invoke_workflow"}, **fields),
]


def tangle(random, scopes):
    """Any parents at all: later, missing, remote, or the span itself."""
    count = random.randrange(1, 25)
    return [
        random.choice(BUILDERS)(
            trace_id="1" * 32,
            span_id=f"{index:016x}",
            parent_id=random.choice([None, *[f"{random.randrange(count + 2):016x}"] * 6]),
            parent_is_remote=random.random() < 0.1,
            start_ns=random.randrange(10),
            end_ns=random.choice([None, *range(20)]),
            error=random.choice([None, None, "E: x", "GraphInterrupt: x"]),
            events=[outcome(random.random() < 0.5)] * (random.random() < 0.2),
            scope=Scope(random.choice(scopes)),
        )
        for index in range(count)
    ]


@SEEDED
@given(st.randoms(use_true_random=True))
def test_any_tangle_gives_well_formed_runs_in_any_order(random):
    parsed = [parse_span(made) for made in tangle(random, ["one", "two"])]
    before = copy.deepcopy(parsed)
    trace = build_trace(parsed)
    assert parsed == before
    assert build_trace(random.sample(parsed, len(parsed))) == trace
    ids = [step.span_id for run in trace.runs for step in run.steps]
    assert len(ids) == len(set(ids))
    for run in trace.runs:
        assert run.steps[0].parent == -1
        assert all(0 <= step.parent < index for index, step in enumerate(run.steps) if index)
        assert all(step.agent and step.operator for step in run.steps)
        assert all(step.failed for step in run.steps if step.recovered)


@SEEDED
@given(st.randoms(use_true_random=True))
def test_one_instrumentors_calls_all_become_steps(random):
    parsed = [parse_span(made) for made in tangle(random, ["one"])]
    steps = [step for run in build_trace(parsed).runs for step in run.steps]
    for kind in ("llm", "tool"):
        recorded = {span.span_id for span in parsed if span.step.kind == kind}
        assert {step.span_id for step in steps if step.kind == kind} == recorded
