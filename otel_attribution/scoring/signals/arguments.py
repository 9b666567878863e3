"""Signals about arguments that cannot be right."""

import re
from collections.abc import Iterator

from otel_attribution.classifiers.tools import ToolKind
from otel_attribution.ingest.text import ELISION
from otel_attribution.ingest.values import parsed as parse_json
from otel_attribution.scoring.features import StepEvidence, signal
from otel_attribution.scoring.parsed_run import ParsedRun, is_call
from otel_attribution.scoring.text.json_schema import violation

_CORRECTED = 0.5
_SHORTEST_CUT = 250  # Longer arguments may have been cut by a backend, just after a brace.
# A whole value that stands for one: a slot of a template, or an address reserved for examples.
_PLACEHOLDER = re.compile(
    r'"(<[a-z]+[_ ][\w ]{1,40}>|\{\{[\w. ]{1,40}\}\}|\[(?:insert|your) [\w ]{1,40}\]'
    r'|(?:your|placeholder)_\w{1,40}|\w{1,40}_(?:here|placeholder)|[\w.]{1,40}@example\.(?:com|org))"',
    re.IGNORECASE,
)
# An id that only describes one, such as "next_order_id". Alone it proves too little.
_NAME_AS_ID = re.compile(r'id":\s*"([a-z_]{1,40}_id)"', re.IGNORECASE)


@signal(
    "Formatting Errors",
    hard_weight=27,  # It explains the error that follows.
    rests_on_absence=True,
    alarm_share=1.0,
    ranker_prior=1.0,
    detector_prior=0.5,
    advice="Turn on strict tool calling, or validate the arguments and let the model try again.",
)
def invalid_arguments(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """Arguments that break the tool's recorded schema. It is hard evidence unless put right."""
    if not any(each.parameters for each in parsed.definitions.values()):
        return
    faults, last_valid = [], {}
    for index, tool, arguments in _requests(parsed):
        definition = parsed.steps[index].definition(tool) or parsed.definitions.get(tool)
        data = parse_json(arguments) if ELISION not in arguments else None
        is_whole = len(arguments) < _SHORTEST_CUT and arguments[:1] + arguments[-1:] == "{}"
        if (
            definition
            and definition.parameters
            and is_whole
            and isinstance(data, str)
            and '"' in arguments[:3]
        ):
            faults.append((index, tool, "had arguments that are not valid JSON"))
            continue
        if (
            definition
            and isinstance(data, dict)
            and (fault := violation(data, definition.parameters))
        ):
            faults.append((index, tool, fault))
        else:
            last_valid[tool] = index
    for index, tool, fault in faults:
        is_final = parsed.run.ended and last_valid.get(tool, -1) <= index
        reason = f"a call to {tool} {fault}, against the tool's schema"
        yield StepEvidence(index, 1.0 if is_final else _CORRECTED, reason)


@signal(
    "Tool-related",
    hard_weight=27,
    alarm_share=1.0,
    ranker_prior=2.0,
    detector_prior=0.5,
    advice="Have the agent look up or ask for a value that it lacks, and reject placeholders.",
)
def placeholder_argument(parsed: ParsedRun) -> Iterator[StepEvidence]:
    """A placeholder that no earlier text holds. It is hard evidence if it was written."""
    found = dict(_placeholders(parsed, _PLACEHOLDER))
    written = [
        index
        for index in found
        if parsed.effect((step := parsed.steps[index]).operator).kind is ToolKind.WRITE
        and not step.error
    ]
    if written:  # The run is flagged, and is blamed where it first made up a value.
        found = {i: v for i, v in _placeholders(parsed, _NAME_AS_ID) if i < written[0]} | found
    for count, index in enumerate(sorted(found)):
        what = "a made-up address at an example domain" if "@" in found[index] else "a placeholder"
        reason = f"passed {parsed.steps[index].operator} {what} in place of a real value"
        is_hard = index in written
        if written and not count and not is_hard:
            is_hard = True
            reason += f"; later {parsed.steps[written[0]].operator} wrote a made-up value too"
        caller = parsed.callers[index]
        yield StepEvidence(
            index if caller is None else caller, 1.0 if is_hard else _CORRECTED, reason
        )


def _placeholders(parsed: ParsedRun, pattern: re.Pattern[str]) -> Iterator[tuple[int, str]]:
    for index in parsed.calls:
        found = pattern.search(parsed.steps[index].input or "")
        if found and parsed.texts[index].checkable and not _was_given(parsed, index, found[1]):
            yield index, found[1]


def _requests(parsed: ParsedRun) -> Iterator[tuple[int, str, str]]:
    """Each call as the model asked for it, or else as its tool got it."""
    steps = parsed.steps
    for index in parsed.chats:
        for call in steps[index].tool_calls:
            yield index, call.name, call.arguments
    for index in parsed.calls:
        caller = parsed.callers[index]
        if caller is None or not steps[caller].tool_calls:
            yield index, steps[index].operator, steps[index].input or ""


def _was_given(parsed: ParsedRun, index: int, value: str) -> bool:
    history = parsed.run.history
    texts: list[str | None] = [*history.texts()] if history else []
    for step in parsed.steps[:index]:
        texts += [step.instructions, step.output if is_call(step) else step.input]
    return any(value in text for text in texts if text)
