"""The copy of a run from which prompts are made. It holds no text that was not redacted."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from otel_attribution._internal.redaction import redactions
from otel_attribution.ingest.text import ELISION
from otel_attribution.llm.chat import estimate_tokens
from otel_attribution.schemas.steps import History, PastMessage, Run, Step, ToolCall
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.redacted_run import past_texts, run_secrets

_MAX_SYSTEM_PROMPTS = 3
_LONG_TEXT_CHARACTERS = 500
_BOILERPLATE_CHARACTERS = 40
_BOILERPLATE_COPIES = 2
_LONG_URL = re.compile(r"""(https?://[^\s"')]{70})[^\s"')]{20,}+""")
_BLANK_LINES = re.compile(r"[ \t]{0,8}\n\s*\n|[ \t]{1,8}\n")
_FENCE = "```"
_JSON_BREAK = re.compile(r'\n[ \t]{0,40}(?=[}\]],?$|"[^"\n]{1,40}": )', re.MULTILINE)
_JSON_PAIR = re.compile(r'"([\w .:-]{1,40})": (?:"([\w #./@-]{1,60})")?')


def system_prompts(steps: Sequence[Step]) -> dict[str, str]:
    """The first of each of the first few agents, with that agent."""
    found: dict[str, str] = {}
    for step in steps:
        is_new = step.agent not in found.values() and len(found) < _MAX_SYSTEM_PROMPTS
        if step.instructions and is_new:
            found.setdefault(step.instructions, step.agent)
    return found


def redacted(run: Run, wanted: Collection[int], compact_above_tokens: float) -> Run:
    """Only the `wanted` steps keep their text.

    This comes before any cut to the budget, which could leave half a secret that no pattern knows.
    """
    texts = [run.task, *system_prompts(run.steps)]
    for index, step in enumerate(run.steps):
        texts += (step.agent, step.operator)
        if index in wanted:
            texts += (step.input, step.output, step.tool_results, step.error_message)
            texts += (text for call in step.tool_calls for text in (call.name, call.arguments))
    past = run.history.messages if run.history else ()
    own = set(filter(None, texts))
    found = redactions([*texts, *past_texts(run)], run_secrets(run))
    clean: dict[str | None, str] = dict(found.items())
    if sum(estimate_tokens(found[text]) for text in own) > compact_above_tokens:
        # The error may lie in the very spelling of a call, so its arguments stay as they are.
        exact = {call.arguments for step in run.steps for call in step.tool_calls}
        exact.update(step.input or "" for step in run.steps if is_call(step))
        exact.update(message.arguments or "" for message in past)
        prose = [text for text in found if text not in exact]
        clean.update(zip(prose, _compact([clean[text] for text in prose]), strict=True))
    steps = [
        replace(
            step,
            agent=clean.get(step.agent, ""),
            operator=clean.get(step.operator, ""),
            input=clean.get(step.input),
            output=clean.get(step.output),
            instructions=clean.get(step.instructions),
            tool_results=clean.get(step.tool_results),
            error_message=clean.get(step.error_message),
            tool_calls=tuple(
                ToolCall(clean.get(call.name, ""), clean.get(call.arguments, ""))
                for call in step.tool_calls
            ),
        )
        for step in run.steps
    ]
    messages = tuple(
        PastMessage(role, text and clean[text], clean.get(tool), clean.get(arguments), failed)
        for role, text, tool, arguments, failed in past
    )
    history = run.history and History(messages, complete=run.history.complete)
    return replace(run, steps=steps, task=clean.get(run.task), history=history)


def _compact(texts: Sequence[str]) -> Iterator[str]:
    """Without spacing, the tails of URLs, JSON's quotes, and the lines that long texts share."""
    seen: Counter[str] = Counter()
    for text in texts:
        text = _BLANK_LINES.sub("\n", _LONG_URL.sub(r"\1…", text.strip())).replace("    ", "\t")
        if len(text) < _LONG_TEXT_CHARACTERS:
            yield text
            continue
        first, *lines = _without_json_syntax(text).split("\n")
        kept = [first]
        for is_stale, group in groupby(lines, key=lambda line: seen[line] >= _BOILERPLATE_COPIES):
            kept += [ELISION.strip()] if is_stale else group
        seen.update({line for line in lines if len(line) >= _BOILERPLATE_CHARACTERS})
        yield "\n".join(kept)


def _without_json_syntax(text: str) -> str:
    """Fenced text is left alone: code that lost its quotes would read as a bug."""
    parts = text.split(_FENCE)
    parts[::2] = [_JSON_PAIR.sub(r"\1:\2", _JSON_BREAK.sub(" ", part)) for part in parts[::2]]
    return _FENCE.join(parts)
