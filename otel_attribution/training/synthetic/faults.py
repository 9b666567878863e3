"""Operational faults, injected into successful runs to fit and to test the ranker."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from random import Random

from otel_attribution.schemas.steps import ErrorKind, Run, Step, StepKind
from otel_attribution.training.synthetic import texts, vocabulary
from otel_attribution.training.synthetic.run_editor import CALL_KINDS, Exchange, RunEditor, end_of
from otel_attribution.training.synthetic.texts import count_tokens, swap, values_in

ExampleTools = Sequence[Step]
FaultySteps = list[Step]  # The step at fault comes first. Empty if the fault does not apply.

_ERRORS = [
    "TimeoutError: no reply within the deadline",
    "ConnectionError: connection refused",
    "PermissionError: 403 forbidden",
    "Error: the upstream service is unavailable",
    "RateLimitError: quota exceeded",
    "HTTPError: 500 internal server error",
]


@dataclass(frozen=True, slots=True)
class Injection:
    run: Run
    span_id: str  # The step at fault.
    span_ids: frozenset[str]  # Every step that counts as the injected one.


def inject(run: Run, fault: str, rng: Random, tools: ExampleTools = ()) -> Injection | None:
    """A copy of `run` with one of `FAULTS`, and no outcome; None if the fault does not apply.

    A wrong tool and its result are drawn from the steps in `tools`, or else from the run's own.
    """
    editor = RunEditor(run)
    faulty_steps = _INJECTORS[fault](editor, rng, tools) if run.ended else []
    if not faulty_steps:
        return None
    ids = [step.span_id for step in faulty_steps]
    return Injection(editor.finish(), ids[0], frozenset(ids))


def _loop(editor: RunEditor, rng: Random, _: ExampleTools) -> FaultySteps:
    """The same call again and again, with the same result."""
    repeats = rng.randint(3, 7)
    if exchanges := editor.exchanges():
        return _repeat_call(editor, rng.choice(exchanges), repeats, rng)
    chats = [step for step in editor.leaves() if step.kind is StepKind.LLM and step.output]
    if not chats:
        return []
    copies = [rng.choice(chats)]
    for _repeat in range(repeats):
        copies.append(editor.insert_copy(copies[0], copies[-1], rng))
    return copies[1:]


def _repeat_call(editor: RunEditor, exchange: Exchange, repeats: int, rng: Random) -> FaultySteps:
    call, caller, reader = exchange.call, exchange.caller, exchange.reader
    last = max(exchange.turn, key=end_of) if caller else call
    unread = reader.tool_results if reader else None
    tokens = count_tokens(call.input) + count_tokens(call.output)
    calls, chats = [], []
    for repeat in range(1, repeats + 1):
        if caller:
            last = chat = editor.insert_copy(caller, last, rng)
            chat.tool_calls = (caller.tool_calls[exchange.call_index],)
            chat.input, chat.tool_results = None, unread
            if caller.input_tokens is not None:
                chat.input_tokens = caller.input_tokens + repeat * tokens
            unread = unread and call.output
            chats.append(chat)
        last = editor.insert_copy(call, last, rng)
        calls.append(last)
    if reader:
        reader.tool_results = unread
    editor.grow_history(last, repeats * tokens)
    return calls + chats


def _token_blow_up(editor: RunEditor, rng: Random, _: ExampleTools) -> FaultySteps:
    """A prompt stuffed with context, or a reply with runaway reasoning."""
    chats = [step for step in editor.steps if step.kind is StepKind.LLM]
    chats = [step for step in chats if step.input_tokens and step.output_tokens]
    if not chats:
        return []
    step, factor = rng.choice(chats), rng.uniform(8, 30)
    read, written = step.input_tokens or 0, step.output_tokens or 0
    if rng.random() < 0.5:
        step.input_tokens = round(read * factor)
        editor.lengthen(step, rng.uniform(1.2, 2.5))
        if rng.random() < 0.5:
            editor.grow_history(step, step.input_tokens - read)
    else:
        step.output_tokens = round(written * factor)
        editor.lengthen(step, factor * rng.uniform(0.5, 0.9))
    return [step]


def _latency_blow_up(editor: RunEditor, rng: Random, _: ExampleTools) -> FaultySteps:
    steps = [step for step in editor.leaves() if end_of(step) > step.start_ns]
    if not editor.timed or not steps:
        return []
    step = rng.choice(steps)
    editor.lengthen(step, rng.uniform(10, 50))
    return [step]


def _wrong_tool(editor: RunEditor, rng: Random, tools: ExampleTools) -> FaultySteps:
    """Another of the app's tools, given what the right one would have been given."""
    exchange = _removable_exchange(editor, rng)
    if exchange is None:
        return []
    call = exchange.call
    examples = [s for s in tools or editor.leaves() if s.kind in CALL_KINDS and s.error is None]
    others = [tool for tool in examples if tool.operator != call.operator]
    offered = exchange.caller.tools_offered if exchange.caller else ()
    others = [tool for tool in others if tool.operator in offered] or others
    if not others:
        return []
    other, lost = rng.choice(others), editor.learned_from([call])
    # The example's own ids would look invented, so this run's take their place.
    known = values_in(call.input) or values_in(editor.steps[0].input)
    swaps = dict(zip(values_in(other.input), cycle(known)))
    result = swap(other.output or "[]", swaps)
    call.kind, call.documents = other.kind, other.documents
    editor.set_call(exchange, other.operator, call.input and swap(other.input or call.input, swaps))
    editor.set_result(exchange, result)
    editor.remove_mentions(lost - set(values_in(result)), since=call)
    return exchange.steps


def _skipped_step(editor: RunEditor, rng: Random, _: ExampleTools) -> FaultySteps:
    """A call is left out. The fault is with the model call that should have asked for it."""
    exchange = _removable_exchange(editor, rng)
    if exchange is None or exchange.reader is None:
        return []
    call, caller, reader = exchange.call, exchange.caller, exchange.reader
    editor.remove_mentions(editor.learned_from([call]), since=call)
    editor.grow_history(call, -count_tokens(call.input) - count_tokens(call.output))
    rest = exchange.turn = [step for step in exchange.turn if step is not call]
    if caller and len(caller.tool_calls) == 1:
        reader.input = "\n".join(filter(None, [caller.input, reader.input])) or None
        reader.tool_results = caller.tool_results
        reader.instructions = reader.instructions or caller.instructions
        editor.remove([caller, call])
        return [reader, *(e.call for e in editor.exchanges() if e.caller is reader)]
    reader.tool_results = reader.tool_results and exchange.results
    editor.remove([call])
    if caller is None:
        return [reader]
    position = exchange.call_index
    caller.tool_calls = caller.tool_calls[:position] + caller.tool_calls[position + 1 :]
    return [caller, *rest]


def _invented_argument(editor: RunEditor, rng: Random, _: ExampleTools) -> FaultySteps:
    """A value that was copied from the task or from a result is replaced by a similar one."""
    choices = []
    for exchange in editor.exchanges():
        earlier = editor.before(exchange.caller or exchange.call)
        known = values_in(*(text for step in earlier for text in (step.input, step.output)))
        choices += [(exchange, v) for v in values_in(exchange.call.input) if v in known]
    if not choices:
        return []
    exchange, value = rng.choice(choices)
    call, invented = exchange.call, texts.similar_value(value, rng)
    editor.set_call(exchange, call.operator, swap(call.input or "", {value: invented}))
    if rng.random() < 0.4 and not editor.depends_on([call]):
        editor.remove_mentions(editor.learned_from([call]) - {invented}, since=call)
        _fail(editor, exchange, f"Error: {invented} not found", rng)
    else:
        editor.set_result(exchange, swap(call.output or "", {value: invented}))
    return exchange.steps


def _swallowed_error(editor: RunEditor, rng: Random, _: ExampleTools) -> FaultySteps:
    """A tool fails, it is not retried, and the run goes on as if it had the result."""
    last_calls = {exchange.call.operator: exchange for exchange in editor.exchanges()}
    choices = [exchange for exchange in last_calls.values() if editor.after(exchange.call)]
    if not choices:
        return []
    exchange = rng.choice(choices)
    if rng.random() < 0.3 and not editor.depends_on([exchange.call]):
        editor.remove_mentions(editor.learned_from([exchange.call]), since=exchange.call)
    _fail(editor, exchange, rng.choice(_ERRORS), rng)
    return [exchange.call]


def _early_stop(editor: RunEditor, rng: Random, _: ExampleTools) -> FaultySteps:
    """An agent answers with part of its work still to do."""
    chats = [step for step in editor.leaves() if step.kind is StepKind.LLM]
    choices = [step for step in chats if step.tool_calls] or chats[:-2]
    rng.shuffle(choices)
    for step in choices:
        rest = _work_left(editor, step)
        if rest and not editor.depends_on(rest):
            _stop_at(editor, step, rest, rng)
            return [step]
    return []


def _work_left(editor: RunEditor, step: Step) -> list[Step]:
    """What the step's agent went on to do, or the whole rest of the run if it handed off."""
    above = editor.ancestors(step)
    owner = next((s for s in above if s.kind is StepKind.AGENT), above[-1])
    later = [s for s in editor.after(step) if s.kind is not StepKind.GUARDRAIL]
    own = [s for s in later if any(a is owner for a in editor.ancestors(s))]
    last_chat = [s for s in [step, *own] if s.kind is StepKind.LLM][-1]
    return later if last_chat.tool_calls else own


def _stop_at(editor: RunEditor, step: Step, rest: list[Step], rng: Random) -> None:
    lost = editor.learned_from(rest)
    final = next((s for s in reversed(rest) if s.kind is StepKind.LLM), step)
    answer = step.output
    if step.tool_calls and final.output:
        # Only what the agent has already read can be in its answer.
        supported = texts.without(lost, final.output)
        answer = (
            supported if values_in(supported) else step.output or rng.choice(vocabulary.CLOSINGS)
        )
    if answer:
        editor.set_output(final, answer)
    step.output, step.tool_calls = answer, ()
    step.finish_reason = step.finish_reason and "stop"
    editor.remove(rest)
    editor.remove_mentions(lost, since=step)


def _removable_exchange(editor: RunEditor, rng: Random) -> Exchange | None:
    """A tool's only call, from whose result no later call takes an argument."""
    uses = Counter(step.operator for step in editor.steps)
    exchanges = [e for e in editor.exchanges() if uses[e.call.operator] == 1]
    rng.shuffle(exchanges)
    return next((e for e in exchanges if not editor.depends_on([e.call])), None)


def _fail(editor: RunEditor, exchange: Exchange, message: str, rng: Random) -> None:
    call = exchange.call
    # Without recorded results, only a span's status can show an error.
    returned = call.output is not None and rng.random() < 0.5
    call.error = ErrorKind.RETURNED if returned else ErrorKind.RAISED
    call.error_message, call.documents = message, ()
    call.recovered, call.clipped = bool(editor.after(call)), False
    editor.set_result(exchange, message)


_INJECTORS: dict[str, Callable[[RunEditor, Random, ExampleTools], FaultySteps]] = {
    "loop": _loop,
    "token blow-up": _token_blow_up,
    "latency blow-up": _latency_blow_up,
    "wrong tool": _wrong_tool,
    "skipped step": _skipped_step,
    "invented argument": _invented_argument,
    "swallowed error": _swallowed_error,
    "early stop": _early_stop,
}
FAULTS = tuple(_INJECTORS)
