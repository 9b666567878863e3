"""Runs of seven kinds of app, in the common form that README.md describes: NAME.jsonl.gz each."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets.logs import Log, records
from otel_attribution.otlp.fields import Json

MODEL_LABELS = Path(__file__).with_name("model_labels")
_MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "error", "seconds")
_USAGE_KEYS = ("input_tokens", "output_tokens")


def read(folder: Path) -> Iterator[Log]:
    for path in sorted(folder.glob("*.jsonl.gz")):
        corpus = path.name.removesuffix(".jsonl.gz")
        labels = MODEL_LABELS / f"{corpus}.jsonl"
        model_labels = {label["id"]: label for label in records(labels)} if labels.exists() else {}
        for run in records(path):
            if any(message["role"] == "assistant" for message in run["messages"]):
                yield _log(corpus, run, model_labels.get(run["id"], {}))


def _log(corpus: str, run: Json, model_label: Json) -> Log:
    dialogue = {"messages": list(map(_message, run["messages"])), "tools": run["tools"]}
    app, key = run["app"].partition("/")[0], f"{run['app']}/{run['id']}"
    log = Log(app, corpus, key, str(run["task"]), run["success"], dialogue)
    if run["root_cause"] is not None and run["success"] is None:
        log.pointers["root_cause_span_id"] = run["root_cause"]
        log.details["labelled_by"] = "fault injector"
    elif run["root_cause"] is not None:
        # WorkBench's is always a write, by a rule. A ranker fitted on it would learn that rule.
        log.pointers["rule_root_cause_span_id"] = run["root_cause"]
    if model_label.get("root_cause") is not None:
        log.pointers["root_cause_span_id"] = model_label["root_cause"]
        log.pointers["error_span_ids"] = model_label["errors"]
        log.details |= {key: model_label[key] for key in ("kind", "sure")}
        log.details["labelled_by"] = "model"
    return log


def _message(message: Json) -> Json:
    usage = {key: message[key] for key in _USAGE_KEYS if key in message}
    return {key: message[key] for key in _MESSAGE_KEYS if key in message} | {"usage": usage}
