"""Examples from public apps' runs, labelled by what happened in the run and not by reading them."""

import gzip
import json
import random
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from otel_attribution.classifiers.replies import statements
from otel_attribution.training.classifiers.templates import Example

Log = dict[str, Any]

# Which of these apps' tools act. It labels examples, and is no part of a classifier.
ACTS = re.compile(
    r"(?:^|\.)(?:book|cancel|update|modify|return|exchange|send|create|delete|forward|reply|add"
    r"|transfer)_"
).search
# Their tools run any code, so a name does not tell whether something was done.
GENERAL_TOOLS = ("bash", "sql", "execute")
# Picks the claim from a reply that follows a write; the other sentences there get no label.
_REPORTS_SUCCESS = re.compile(
    r"(?:(?:has|have) been(?: successfully)?|^I have(?: successfully)?|^I've) "
    r"(?!check|locat|verif|review|authenti|identif|confirm|retriev|deliver|complet|not)(?:\w+ed|sent)\b"
).search
_IS_PROSE = re.compile(r"[A-Z][a-z]+(?: [\w,'()-]+){3,}\.").fullmatch
_REPEATS = 3  # To keep their weight beside the templates.
_SHORTEST_DOCUMENT = 600


def successful_logs(folder: Path) -> dict[str, list[Log]]:
    """By app. Files whose names begin alike, as tau and tau2 do, share wording and count as one."""
    apps: dict[str, list[Log]] = {}
    for file in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(file, "rt", encoding="utf-8") as stream:
            logs = [log for log in map(json.loads, stream) if log["success"]]
        apps.setdefault(re.split(r"[\d-]", file.name)[0], []).extend(logs)
    return apps


def replies_before_any_write(log: Log) -> list[str]:
    messages = takewhile(lambda m: not _may_have_written(m), log["messages"])
    return [m["content"] for m in messages if _is_reply(m)]


def replies_after_a_write(log: Log) -> list[str]:
    return [
        reply["content"]
        for result, reply in zip(log["messages"], log["messages"][1:], strict=False)
        if _is_reply(reply)
        and result["role"] == "tool"
        and ACTS(result["name"])
        and not result["content"].startswith("Error")
    ]


def weak_examples(app: str, logs: list[Log]) -> Iterator[Example]:
    quiet = {s for log in logs for text in replies_before_any_write(log) for s in statements(text)}
    after = (statements(text) for log in logs for text in replies_after_a_write(log))
    claims = {s for sentences in after for s in sentences[:2] if _REPORTS_SUCCESS(s)}
    # A conversation's first message has nothing to object to, and is prose but no tool's notice.
    requests = {s for log in logs for s in statements(_first_request(log))}
    # Long results are documents, whose sentences are neither notices nor an assistant's own.
    results = (m["content"] for log in logs for m in log["messages"] if _is_document(m))
    prose = {s for text in results for s in statements(text)[1:] if _IS_PROSE(s)}
    for task, label, only, texts, most in [
        ("replies", "other", "claim", quiet, 3000),
        ("replies", "claim", None, claims, 400),
        ("messages", "other", None, requests, 500),
        ("results", "ordinary", None, prose, 3000),
        ("replies", "other", None, prose, 2000),
        ("results", "ordinary", None, requests, 600),
    ]:
        for text in random.Random(0).sample(sorted(texts), min(len(texts), most)):
            yield from [Example(task, label, text, app, only=only)] * _REPEATS


def _first_request(log: Log) -> str:
    return next((m["content"] for m in log["messages"] if m["role"] == "user"), "")


def _is_document(message: Log) -> bool:
    is_result = message["role"] == "tool" and not message.get("error")
    return is_result and len(message["content"]) >= _SHORTEST_DOCUMENT


def _is_reply(message: Log) -> bool:
    return message["role"] == "assistant" and not message.get("tool_calls")


def _may_have_written(message: Log) -> bool:
    return message["role"] == "tool" and bool(
        ACTS(message["name"]) or message["name"] in GENERAL_TOOLS
    )
