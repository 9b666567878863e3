"""Plays the support desk's script on a real tracer, in the GenAI semantic conventions."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from random import Random
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import ALWAYS_ON
from opentelemetry.trace import NoOpTracer, Span, SpanKind, StatusCode, Tracer, use_span

from otel_attribution.demo.script import HEALTHY, Job, ToolUse, write_script

SERVICE = "support-desk"
MODEL = "scripted"
PROMPT_TOKENS = {"supervisor": 620, "shipping": 410, "billing": 540, "policy": 470}
TOKENS_PER_SECOND = 90

Message = dict[str, Any]


@dataclass(frozen=True, slots=True)
class PlayedRun:
    trace_id: str
    question: str
    answer: str
    fault_span_ids: frozenset[str]  # The spans that the script broke; none in a healthy run.


def new_provider(processor: SpanProcessor, seed: int | None = None) -> TracerProvider:
    """A provider that no variable makes sample or cut spans. With a seed, its ids repeat."""
    provider = TracerProvider(
        sampler=ALWAYS_ON,
        resource=Resource({"service.name": SERVICE}),
        span_limits=SpanLimits(
            max_span_attributes=SpanLimits.UNSET, max_span_attribute_length=SpanLimits.UNSET
        ),
        shutdown_on_exit=False,
        id_generator=_SeededIds(Random(seed)),
    )
    provider.add_span_processor(processor)
    return provider


def play(
    tracer: Tracer, scenario: str = HEALTHY, seed: int = 0, end_ns: int | None = None
) -> PlayedRun:
    """Play one run of `scenario` (one of `SCRIPTS`) under the current span, if any.

    It returns at once: the spans are back-dated so that the run ends at `end_ns`, by default now.
    """
    job = write_script(scenario, Random(f"{scenario}/{seed}"))
    # A dry run tells how long the run takes, and so when it must start.
    dry_run = _SpanWriter(NoOpTracer(), Random(seed), now_ns=0)
    dry_run.agent(job)
    end_ns = time.time_ns() if end_ns is None else end_ns
    writer = _SpanWriter(tracer, Random(seed), now_ns=end_ns - dry_run.now_ns)
    trace_id = writer.agent(job).get_span_context().trace_id
    faults = frozenset(f"{span.get_span_context().span_id:016x}" for span in writer.at_fault)
    return PlayedRun(f"{trace_id:032x}", job.request, job.answer, faults)


class _SeededIds(IdGenerator):
    def __init__(self, rng: Random) -> None:
        self.rng = rng

    def generate_span_id(self) -> int:
        return self.rng.randrange(1, 2**64)

    def generate_trace_id(self) -> int:
        return self.rng.randrange(1, 2**128)


class _SpanWriter:
    def __init__(self, tracer: Tracer, rng: Random, now_ns: int) -> None:
        self.tracer = tracer
        self.rng = rng
        self.now_ns = now_ns
        self.at_fault: list[Span] = []

    def agent(self, job: Job) -> Span:
        history = [_message("user", type="text", content=job.request)]
        answer = _message("assistant", type="text", content=job.answer)
        with self._span("invoke_agent", job.agent, job.agent) as span:
            span.set_attribute("gen_ai.input.messages", json.dumps(history))
            for action in job.actions:
                history += self._act(job.agent, history, action)
            last = self._chat(
                job.agent, history, answer, job.finish_reason, job.extra_reasoning_tokens
            )
            span.set_attribute("gen_ai.output.messages", _output(answer, job.finish_reason))
        if job.extra_reasoning_tokens or job.at_fault:
            self.at_fault.append(last)
        return span

    def _act(self, agent: str, history: list[Message], action: ToolUse | Job) -> list[Message]:
        """The model asks for a tool or another agent, which answers. Returns both messages."""
        if isinstance(action, Job):
            name, arguments, result = action.agent, {"request": action.request}, action.answer
        else:
            name, arguments, result = action.name, json.loads(action.arguments), action.result
        call_id = f"call_{self.rng.getrandbits(32):08x}"
        call = _message("assistant", type="tool_call", id=call_id, name=name, arguments=arguments)
        self._chat(agent, history, call, "tool_call")
        if isinstance(action, Job):
            self.agent(action)
        else:
            self._tool(agent, action, call_id)
        return [call, _message("tool", type="tool_call_response", id=call_id, response=result)]

    def _chat(
        self, agent: str, history: list[Message], reply: Message, reason: str, reasoning: int = 0
    ) -> Span:
        prompt = json.dumps(history)
        written = len(json.dumps(reply)) // 4 + round(self.rng.lognormvariate(3, 0.4)) + reasoning
        with self._span("chat", MODEL, agent, SpanKind.CLIENT) as span:
            span.set_attributes(
                {
                    "gen_ai.provider.name": MODEL,
                    "gen_ai.request.model": MODEL,
                    "gen_ai.input.messages": prompt,
                    "gen_ai.output.messages": _output(reply, reason),
                    "gen_ai.response.finish_reasons": [reason],
                    "gen_ai.usage.input_tokens": PROMPT_TOKENS[agent] + len(prompt) // 4,
                    "gen_ai.usage.output_tokens": written,
                }
            )
            self._wait(0.35 + written / TOKENS_PER_SECOND)
        return span

    def _tool(self, agent: str, use: ToolUse, call_id: str) -> None:
        with self._span("execute_tool", use.name, agent) as span:
            span.set_attribute("gen_ai.tool.name", use.name)
            span.set_attribute("gen_ai.tool.call.id", call_id)
            span.set_attribute("gen_ai.tool.call.arguments", use.arguments)
            if use.error:
                span.set_attribute("error.type", use.error)
                span.set_status(StatusCode.ERROR, use.result)
            else:
                span.set_attribute("gen_ai.tool.call.result", use.result)
            self._wait(use.seconds)
        if use.at_fault:
            self.at_fault.append(span)

    @contextmanager
    def _span(
        self, operation: str, subject: str, agent: str, kind: SpanKind = SpanKind.INTERNAL
    ) -> Iterator[Span]:
        attributes = {"gen_ai.operation.name": operation, "gen_ai.agent.name": agent}
        self._wait(0.001)
        span = self.tracer.start_span(
            f"{operation} {subject}", kind=kind, attributes=attributes, start_time=self.now_ns
        )
        with use_span(span):
            yield span
        self._wait(0.001)
        span.end(self.now_ns)

    def _wait(self, median_seconds: float) -> None:
        self.now_ns += round(median_seconds * self.rng.lognormvariate(0, 0.25) * 1e9)


def _message(role: str, **part: object) -> Message:
    return {"role": role, "parts": [part]}


def _output(message: Message, finish_reason: str) -> str:
    return json.dumps([message | {"finish_reason": finish_reason}])
