"""Play the rest of a run after a patch. Tools only ever give what was recorded."""

import asyncio
import importlib
import inspect
import json
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from otel_attribution._internal.errors import AttributionError
from otel_attribution._internal.redaction import Secrets
from otel_attribution.error_graph import prompts
from otel_attribution.error_graph.transcript import Turn, redacted, show
from otel_attribution.llm.cache import ReplyStore
from otel_attribution.llm.chat import ChatModel, Completion, delimit
from otel_attribution.llm.replies import ask

NOT_RECORDED = "(no result was recorded for this call)"
_TURN_DEFAULTS = {"kind": "llm", "agent": "", "operator": "chat", "input": "", "output": ""}


@dataclass(frozen=True, slots=True)
class Fork:
    """A run up to and with its patched step. The text is not redacted."""

    task: str
    before: list[Turn]
    recorded: list[Turn]  # The tool calls that the original run went on to make.
    original: Sequence[Turn] = ()  # The whole run, by whose placeholders the patch was written.
    secrets: Secrets = field(default_factory=dict)


Replay = Callable[[Fork], list[Turn]]


class RecordedTools:
    """Gives the result of the same call, else the tool's next unused result, whatever it got."""

    def __init__(self, fork: Fork) -> None:
        self._unused = list(fork.recorded)
        self._used = [turn for turn in fork.before if turn.is_call and turn.output]

    def __call__(self, name: str, arguments: object = None) -> str:
        wanted = _canonical(arguments)
        unused = [turn for turn in self._unused if turn.operator == name]
        used = [turn for turn in reversed(self._used) if turn.operator == name]
        same = [turn for turn in unused + used if _canonical(turn.input) == wanted]
        if (found := next(iter(same + unused), None)) is None:
            return NOT_RECORDED
        if found in unused:
            self._unused.remove(found)
            self._used.append(found)
        return found.output


def simulated(model: ChatModel) -> Replay:
    """A model plays the agents. It sees the recorded tool results, and none of the replies."""

    def replay(fork: Fork) -> list[Turn]:
        task, turns = redacted(fork.task, fork.before + fork.recorded, fork.secrets, fork.original)
        clean = Fork(task, turns[: len(fork.before)], turns[len(fork.before) :])
        blocks = delimit("task", task), show("run", clean.before), show("tools", clean.recorded)
        reply = ask(model, prompts.messages(prompts.SIMULATE, *blocks), prompts.Simulation)
        call_tool, played = RecordedTools(clean), []
        for step in reply.steps:
            if step.say:
                played.append(Turn("llm", step.agent or "", "chat", output=step.say))
            if step.tool:
                result = call_tool(step.tool, step.arguments)
                played.append(
                    Turn("tool", step.agent or "", step.tool, _text(step.arguments), result)
                )
        return played

    return replay


def live(function: Callable[..., Any], name: str, replies: ReplyStore) -> Replay:
    """The user's `function(task, steps, call_tool)` plays the agents, one call at a time."""
    one_at_a_time = threading.Lock()

    def play(fork: Fork) -> str:
        try:
            with one_at_a_time:
                steps = function(fork.task, list(map(asdict, fork.before)), RecordedTools(fork))
                steps = asyncio.run(steps) if inspect.iscoroutine(steps) else steps
        except Exception as error:
            raise AttributionError(f"{name} raised {error!r}; repair it") from error
        if not isinstance(steps, Sequence) or isinstance(steps, str):
            raise AttributionError(
                f"{name} returned {type(steps).__name__}; return a list of steps"
            )
        played = [_as_turn(step, name) for step in steps]
        # Redacted beside the rest, and before the journal holds it.
        whole = fork.before + fork.recorded + played
        _, turns = redacted(fork.task, whole, fork.secrets, fork.original)
        return json.dumps(list(map(asdict, turns[len(turns) - len(played) :])))

    def replay(fork: Fork) -> list[Turn]:
        question = {key: value for key, value in asdict(fork).items() if key != "original"}
        answer = replies.recall([name, question], lambda: Completion(play(fork)))
        return [Turn(**turn) for turn in json.loads(answer.text)]

    return replay


def import_function(name: str) -> Callable[..., Any]:
    """From "module:function", where the module may be in the current folder."""
    module, _, attribute = name.partition(":")
    if not module or not attribute:
        raise AttributionError(f"--replay {name} names no function; write it as module:function")
    sys.path.append(str(Path.cwd()))
    try:
        function = getattr(importlib.import_module(module.removesuffix(".py")), attribute)
    except Exception as error:
        raise AttributionError(f"cannot load {name}: {error!r}; check the name") from None
    if not callable(function):
        raise AttributionError(f"{name} is not a function; name one")
    found: Callable[..., Any] = function
    return found


def _as_turn(step: object, name: str) -> Turn:
    step = {"output": step} if isinstance(step, str) else step
    if not isinstance(step, dict) or not step.keys() <= _TURN_DEFAULTS.keys():
        keys = ", ".join(_TURN_DEFAULTS)
        raise AttributionError(f"{name} returned a bad step; give a string, or a dict of {keys}")
    return Turn(**{key: _text(value) for key, value in (_TURN_DEFAULTS | step).items()})


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, default=str, ensure_ascii=False)


def _canonical(arguments: object) -> object:
    try:
        return json.loads(_text(arguments) or "{}")
    except (ValueError, RecursionError):
        return _text(arguments).strip()
