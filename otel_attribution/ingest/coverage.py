"""Sum up, over many traces, which fields the spans record and which they lack."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from otel_attribution.ingest import hints
from otel_attribution.ingest.parsed_span import VALUES_CUT, parse_span
from otel_attribution.ingest.tempo_limits import STRINGS_CUT, tempo_warnings
from otel_attribution.ingest.tree import build, gaps
from otel_attribution.schemas.span import Span
from otel_attribution.schemas.steps import Step, StepKind

_TOKENS = "model calls with token counts"
_MESSAGES = "model calls with messages"
_ARGUMENTS = "tool calls with arguments"
_OUTCOMES = "runs with a reported outcome"
_FIELDS: dict[str, tuple[StepKind, Callable[[Step], object]]] = {
    _TOKENS: (StepKind.LLM, lambda step: step.input_tokens is not None),
    _MESSAGES: (StepKind.LLM, gaps.has_messages),
    _ARGUMENTS: (StepKind.TOOL, lambda step: step.input is not None),
}
_NO_TOKENS = "no model call has token counts, so blow-ups go unseen; "
_NO_ARGUMENTS = "no tool call has its arguments, so a loop looks like progress; "
_NO_RUNS = "no span is an agent, a model call or a tool call; "
_NO_TOOL_SPANS = (
    "models ask for tools, but no tool call is recorded, so tool errors go unseen; wrap each in a "
    "span with gen_ai.operation.name=execute_tool and gen_ai.tool.name"
)
_SPAN_ID = re.compile(r"\b[0-9a-f]{16,32}\b( \(like \d+ more\))?")
_MAX_WARNINGS = 12

_CallKey = tuple[int | None, int | None, int]  # Tokens in and out, and the second of the end.


class Coverage:
    def __init__(self) -> None:
        self.traces = self.spans = self.runs = 0
        self.dialects: Counter[str] = Counter()
        self.kinds: Counter[str] = Counter()
        self.agents: Counter[str] = Counter()
        self.possible: Counter[str] = Counter(dict.fromkeys([*_FIELDS, _OUTCOMES], 0))
        self.recorded: Counter[str] = Counter()
        self._warnings: Counter[str] = Counter()
        self._examples: dict[str, str] = {}
        self._lone_calls: Counter[_CallKey] = Counter()
        self._other_calls: set[_CallKey] = set()
        self._languages: Counter[str] = Counter()
        self._asks_for_tools = self._has_unread_calls = False

    def add(self, spans: list[Span], warnings: Iterable[str] = ()) -> None:
        """Take one trace."""
        parsed = [parse_span(span) for span in spans]
        trace = build.build_trace(parsed, warnings)
        self.traces += 1
        self.spans += len(spans)
        self.dialects.update(span.dialect for span in parsed if span.dialect)
        self._languages.update(span.language for span in parsed)
        self._has_unread_calls |= bool(trace.unread)
        limits = list(tempo_warnings(spans, trace.complete, VALUES_CUT in trace.warnings))
        explained = VALUES_CUT if STRINGS_CUT in limits else None
        for warning in [*limits, *(each for each in trace.warnings if each != explained)]:
            kind = _SPAN_ID.sub("", warning)
            self._warnings[kind] += 1
            self._examples.setdefault(kind, warning)
        for run in trace.runs:
            for step in run.steps:
                self._add_step(step, is_lone=gaps.LONE_MODEL_CALL in trace.warnings)
            self.runs += 1
            self.possible[_OUTCOMES] += 1
            self.recorded[_OUTCOMES] += run.outcome is not None

    def problems(self) -> list[str]:
        """Each with its fix."""
        language = next((name for name, _ in self._languages.most_common(1)), "")
        is_explained = self.runs or self._has_unread_calls
        found = [] if is_explained else [_NO_RUNS + hints.dialect_hint(language)]
        warnings = self._warnings.copy()
        if doubled := self._doubled_calls():
            warnings -= Counter({gaps.LONE_MODEL_CALL: doubled})
            found.append(
                f"model calls are recorded twice, the second time in a trace of their own "
                f"({doubled:,} seen); keep the framework's instrumentor and turn off the client's"
            )
        for kind, count in warnings.most_common(_MAX_WARNINGS):
            share = f" (in {count:,} of {self.traces:,} traces)" if self.traces > 1 else ""
            found.append(self._examples[kind] + share)
        if self.possible[_TOKENS] and not self.recorded[_TOKENS]:
            found.append(_NO_TOKENS + hints.usage_hint(language))
        lacks_arguments = self.possible[_ARGUMENTS] and not self.recorded[_ARGUMENTS]
        # One switch fixes both.
        if lacks_arguments and not any(kind.startswith(hints.NO_MESSAGES) for kind in warnings):
            found.append(_NO_ARGUMENTS + hints.content_hint(self.dialects, language))
        if self._asks_for_tools and not self.kinds[StepKind.TOOL]:
            found.append(_NO_TOOL_SPANS)
        return found

    def _add_step(self, step: Step, is_lone: bool) -> None:
        self.kinds[step.kind] += 1
        self.agents[step.agent] += 1
        for field, (kind, is_recorded) in _FIELDS.items():
            if step.kind is kind:
                self.possible[field] += 1
                self.recorded[field] += bool(is_recorded(step))
        self._asks_for_tools |= step.finish_reason == "tool_calls"
        if step.input_tokens is not None:
            key = step.input_tokens, step.output_tokens, (step.end_ns or 0) // 10**9
            if is_lone:
                self._lone_calls[key] += 1
            else:
                self._other_calls.add(key)

    def _doubled_calls(self) -> int:
        # The framework's span ends just after the client's, perhaps in the next second.
        return sum(
            count
            for (tokens_in, tokens_out, second), count in self._lone_calls.items()
            if {(tokens_in, tokens_out, second), (tokens_in, tokens_out, second + 1)}
            & self._other_calls
        )
