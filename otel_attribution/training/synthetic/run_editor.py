"""Edits to a copy of a run that keep its tree, times, tokens and texts consistent."""

from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from random import Random

from otel_attribution.schemas.steps import Run, Step, StepKind, ToolCall
from otel_attribution.training.synthetic.texts import count_tokens, digest, values_in, without
from otel_attribution.training.synthetic.vocabulary import CLOSINGS

CALL_KINDS = {StepKind.TOOL, StepKind.RETRIEVAL}


def new_span_id(rng: Random) -> str:
    return f"{rng.getrandbits(64):016x}"


def _model_calls(steps: Iterable[Step], agent: str) -> Iterator[Step]:
    return (step for step in steps if step.kind is StepKind.LLM and step.agent == agent)


def end_of(step: Step) -> int:
    return step.start_ns if step.end_ns is None else step.end_ns


@dataclass(slots=True)
class Exchange:
    """A tool's call, with the model calls before and after it, where there are any."""

    call: Step
    caller: Step | None
    reader: Step | None
    turn: list[Step]  # Everything that the reader waits for, this call included.

    @property
    def steps(self) -> list[Step]:
        return [self.caller, self.call] if self.caller else [self.call]

    @property
    def call_index(self) -> int:
        """Which of the caller's tool calls became this step."""
        call, asked = self.call, self.caller.tool_calls if self.caller else ()
        matches = [(c.name == call.operator, c.arguments == call.input) for c in asked]
        return matches.index(max(matches))

    @property
    def results(self) -> str | None:
        return "\n".join(filter(None, (s.output or s.error_message for s in self.turn))) or None


class RunEditor:
    """A run being edited. `Step.parent` is stale until `finish`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.steps = [copy(step) for step in run.steps]
        self._parents = {step.span_id: self.steps[step.parent] for step in self.steps[1:]}

    def finish(self) -> Run:
        """The edited run. It has no outcome, since the original's no longer holds."""
        index = {step.span_id: position for position, step in enumerate(self.steps)}
        for step in self.steps[1:]:
            step.parent = index[self._parents[step.span_id].span_id]
        other_events = [pair for pair in self._run.events if pair[0] in index]
        return replace(self._run, steps=self.steps, outcome=None, events=other_events)

    def ancestors(self, step: Step) -> list[Step]:
        chain = []
        while step.span_id in self._parents:
            step = self._parents[step.span_id]
            chain.append(step)
        return chain

    def leaves(self) -> list[Step]:
        inner = {self._parents[step.span_id].span_id for step in self.steps[1:]}
        return [step for step in self.steps[1:] if step.span_id not in inner]

    def before(self, step: Step) -> list[Step]:
        return self.steps[: self._position(step)]

    def after(self, step: Step) -> list[Step]:
        return self.steps[self._position(step) + 1 :]

    def exchanges(self) -> list[Exchange]:
        """Each successful call of a tool that does its own work."""
        calls = [step for step in self.leaves() if step.kind in CALL_KINDS and step.error is None]
        # A call that its caller never reads, though the run goes on, is a handoff.
        found = map(self._exchange, calls)
        return [e for e in found if e.reader or not e.caller or e.call is self.steps[-1]]

    def _exchange(self, call: Step) -> Exchange:
        earlier = next(_model_calls(reversed(self.before(call)), call.agent), None)
        reader = next(_model_calls(self.after(call), call.agent), None)
        asked = earlier is not None and call.operator in {c.name for c in earlier.tool_calls}
        since = self.after(earlier) if earlier else self.steps
        calls = [step for step in since if step.kind in CALL_KINDS and step.agent == call.agent]
        turn = [step for step in calls if reader is None or step.start_ns <= reader.start_ns]
        return Exchange(call, earlier if asked else None, reader, turn)

    def _position(self, step: Step) -> int:
        return next(index for index, other in enumerate(self.steps) if other is step)

    def insert_copy(self, original: Step, after: Step, rng: Random) -> Step:
        """Do `original` again once `after` has ended, and delay all that follows."""
        previous = [step for step in self.before(original) if end_of(step) <= original.start_ns]
        gap = original.start_ns - max(map(end_of, previous), default=original.start_ns)
        at, duration = end_of(after), end_of(original) - original.start_ns
        if self.timed:
            duration = round(duration * rng.lognormvariate(0, 0.2))
        self._shift(at, gap + duration, self.ancestors(original))
        step = replace(
            original, span_id=new_span_id(rng), start_ns=at + gap, end_ns=at + gap + duration
        )
        self._parents[step.span_id] = self._parents[original.span_id]
        position = sum(other.start_ns < at for other in self.steps)
        self.steps.insert(max(position, self._position(after) + 1), step)
        return step

    def remove(self, removed: list[Step]) -> None:
        """Drop steps with their descendants, and close the gap unless other work fills it."""
        ids = {step.span_id for step in removed}
        for step in self.steps[1:]:
            if self._parents[step.span_id].span_id in ids:
                ids.add(step.span_id)
        self.steps = [step for step in self.steps if step.span_id not in ids]
        start, end = min(step.start_ns for step in removed), max(map(end_of, removed))
        above = self.ancestors(removed[0])
        beside = [s for s in self.steps if s.start_ns < end and all(s is not a for a in above)]
        busy_until = max([start, *map(end_of, beside)])
        for step in above:
            if step.end_ns is not None and step.end_ns < end:
                step.end_ns = busy_until
        self._shift(end, min(0, busy_until - end), above)

    def lengthen(self, step: Step, factor: float) -> None:
        extra = round((end_of(step) - step.start_ns) * (factor - 1))
        self._shift(end_of(step), extra, [step, *self.ancestors(step)])

    def _shift(self, at: int, delta: int, around: list[Step]) -> None:
        """Move what starts from `at` on; the steps `around` that moment stretch instead."""
        moved = [step for step in self.steps if step.start_ns >= at]
        stretched = {step.span_id for step in around}
        stretched.update(above.span_id for step in moved for above in self.ancestors(step))
        for step in self.steps:
            moves = step.start_ns >= at and all(step is not other for other in around)
            ends_later = moves or step.span_id in stretched
            if ends_later and step.end_ns is not None and step.end_ns >= at:
                step.end_ns += delta
            if moves:
                step.start_ns += delta

    @property
    def timed(self) -> bool:
        """False for a log converted to spans, whose steps all last the same."""
        return len({end_of(step) - step.start_ns for step in self.leaves()}) > 1

    def grow_history(self, step: Step, tokens: int) -> None:
        """Later model calls of the step's agent carry that many more tokens."""
        for chat in _model_calls(self.after(step), step.agent):
            if chat.input_tokens is not None:
                chat.input_tokens = max(1, chat.input_tokens + tokens)

    def set_call(self, exchange: Exchange, name: str, arguments: str | None) -> None:
        call = exchange.call
        if caller := exchange.caller:
            calls = list(caller.tool_calls)
            calls[exchange.call_index] = ToolCall(name, arguments or "")
            caller.tool_calls = tuple(calls)
            caller.output = caller.output and caller.output.replace(call.operator, name)
        if arguments != call.input:
            call.input, call.call_digest = arguments, digest(arguments)
        call.operator = name

    def set_result(self, exchange: Exchange, result: str) -> None:
        call, reader = exchange.call, exchange.reader
        if call.output is None:
            return
        self.grow_history(call, count_tokens(result) - count_tokens(call.output))
        self.set_output(call, result)
        if reader and reader.tool_results is not None:
            reader.tool_results = exchange.results

    def set_output(self, step: Step, text: str) -> None:
        """Change a step's output, here and where it is passed on whole."""
        old, step.output = step.output, text
        if not old:
            return
        later = self.after(step)
        reader = next((other for other in later if other.kind is StepKind.LLM), None)
        still_open = {above.span_id for above in self.ancestors(reader)} if reader else set()
        for above in self.ancestors(step):
            if above.output == old and above.span_id not in still_open:
                above.output = text
        for other in later:
            if other.input == old:
                other.input = text
                other.call_digest = other.call_digest and digest(text)
            elif other.kind is StepKind.LLM and other.input:
                other.input = other.input.replace(f"\n{old}", f"\n{text}")
        if reader and reader.tool_results:
            reader.tool_results = reader.tool_results.replace(old, text)

    def learned_from(self, calls: list[Step]) -> set[str]:
        """The values that the run would not know without these calls' results."""
        ids = {call.span_id for call in calls}
        first = self.before(calls[0])
        known = values_in(self._run.task, *(t for s in first for t in (s.input, s.instructions)))
        known += values_in(*(s.output for s in first if end_of(s) <= calls[0].start_ns))
        return set(values_in(*(s.output for s in self.steps if s.span_id in ids))) - set(known)

    def depends_on(self, calls: list[Step]) -> bool:
        """Whether some other call takes an argument from these calls' results."""
        ids = {call.span_id for call in calls}
        others = [s for s in self.after(calls[0]) if s.kind in CALL_KINDS and s.span_id not in ids]
        return not self.learned_from(calls).isdisjoint(values_in(*(s.input for s in others)))

    def remove_mentions(self, lost: set[str], since: Step) -> None:
        """Take the sentences that quote `lost` values out of the later replies."""
        for step in [since, *self.after(since)]:
            if step.kind is StepKind.LLM and lost.intersection(values_in(step.output)):
                self.set_output(step, without(lost, step.output) or CLOSINGS[0])
