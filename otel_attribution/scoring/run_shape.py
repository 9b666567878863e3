"""Counts and shares that describe a whole run, for the detector."""

from itertools import pairwise
from math import log, log1p

from otel_attribution.scoring.parsed_run import ParsedRun
from otel_attribution.scoring.text.tool_effects import is_write
from otel_attribution.scoring.text.words import values_in

# Of `shape`, those that point the same way in most apps, and so suit the bundled model.
GENERAL = frozenset(
    ["reply_words", "task_words", "failed_calls", "repeated_results", "blank_results"]
)
_BLANK_LENGTH = 4


def shape(parsed: ParsedRun) -> dict[str, float]:
    steps, texts = parsed.steps, parsed.texts
    calls = [steps[index] for index in parsed.calls]
    # Where only the model calls are traced, what they asked for stands in.
    tools = [call.operator for call in calls]
    tools = tools or [call.name for step in steps for call in step.tool_calls]
    results = [(call.operator, call.output) for call in calls if call.output is not None]
    count = max(len(calls), 1)
    row = {
        "steps": log(len(steps)),
        "calls": log1p(len(tools)),
        "no_calls": float(not tools),
        "writes": log1p(sum(map(is_write, tools))),
        "replies": log1p(sum([not steps[index].tool_calls for index in parsed.chats])),
        "reply_words": log1p(sum([len(texts[index].reply) for index in parsed.chats])) / 2,
        "task_words": log1p(len(parsed.task)) / 2,
        "failed_calls": sum([call.failed for call in calls]) / count,
        "repeated_results": (len(results) - len(set(results))) / count,
        "blank_results": sum([len(result) <= _BLANK_LENGTH for _, result in results]) / count,
    }
    if parsed.answer is not None:
        row["answer_length"] = log1p(len(texts[parsed.answer].words)) / 2
    return row


def details(parsed: ParsedRun) -> dict[str, float]:
    """What means something only once an app's own outcomes have weighed it."""
    steps, texts, asked = parsed.steps, parsed.texts, parsed.asked
    calls, chats = [steps[index] for index in parsed.calls], parsed.chats
    count, turns = max(len(calls), 1), max(len(chats), 1)
    arguments: set[str] = set().union(*[texts[index].arguments for index in parsed.calls])
    said: set[str] = set().union(*[texts[index].said for index in chats])
    given = values_in(asked)
    row = {
        "distinct_tools": log1p(len({call.operator for call in calls})),
        "errors": log1p(len(parsed.errors)),
        "last_error_place": parsed.errors[-1] / len(steps) if parsed.errors else 0.0,
        "same_tool_again": sum([a.operator == b.operator for a, b in pairwise(calls)]) / count,
        "result_length": log1p(sum([len(call.output or "") for call in calls]) / count) / 3,
        "arguments_length": log1p(sum([len(call.input or "") for call in calls]) / count) / 3,
        "reply_length": log1p(sum([len(texts[index].reply) for index in chats]) / turns) / 2,
        "reply_tokens": log1p(sum([step.output_tokens or 0 for step in steps]) / turns) / 2,
        "user_turns": log1p(sum([bool(texts[index].heard) for index in chats[1:]])),
        "task_values": log1p(len(given)),
        "task_values_unused": len(given - arguments - said) / (len(given) + 1),
        "task_in_arguments": len(asked & arguments) / (len(asked) + 1),
        "arguments_in_task": len(asked & arguments) / (len(arguments) + 1),
    }
    result: set[str] = set()
    if calls:
        result, last = set(texts[parsed.calls[-1]].words), calls[-1]
        row["last_call_failed"], row["last_call_writes"] = last.failed, is_write(last.operator)
        row["last_result_length"] = log1p(len(last.output or "")) / 3
        row["last_arguments_length"] = log1p(len(last.input or "")) / 3
    if parsed.answer is not None:
        answer = texts[parsed.answer].said
        values = values_in(answer)
        row["answer_values"] = log1p(len(values))
        row["task_in_answer"] = len(asked & answer) / (len(asked) + 1)
        row["result_in_answer"] = len(result & answer) / (len(result) + 1)
        row["answer_values_in_result"] = len(result & values) / (len(values) + 1)
    return row
