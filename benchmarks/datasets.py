"""Public agent logs, from their upstream formats to OTLP/JSON traces and labels.

    python -m benchmarks.datasets DATA OUT     writes NAME.otlp.jsonl and NAME.labels.jsonl

DATA holds any of these folders:

    who_and_when/   Algorithm-Generated/ and Hand-Crafted/, of ag2ai/Agents_Failure_Attribution
    agentrx/        tau_dataset_*.json and *_ground_truth.json, of microsoft/AgentRx
    agentdojo/      AgentDojo's runs/ tree, one JSON file a run; or SUITE.jsonl, one run a line

Beside what `train` reads, a label has `key`, unique to its run, and `task`, equal for the runs of
one task. Only the dialogue reaches the spans: no outcome, answer or model name.
"""

import hashlib
import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.cli.output import atomic_write
from otel_attribution.exporters.otlp_file import write_spans
from otel_attribution.ingest.files import json_stream
from otel_attribution.ingest.files.formats import chat
from otel_attribution.otlp import fields
from otel_attribution.otlp.fields import Json
from otel_attribution.schemas.span import Span

WHO_AND_WHEN = {
    "Algorithm-Generated": "who_and_when_generated",
    "Hand-Crafted": "who_and_when_handcrafted",
}


@dataclass
class Case:
    """One run's spans, and its line of the labels file."""

    corpus: str
    spans: list[Span]
    label: Json

    @classmethod
    def of(cls, corpus: str, key: str, task: str, success: bool, dialogue: Json) -> "Case":
        trace_id = hashlib.sha256(key.encode()).hexdigest()[:32]
        spans = chat.read({"trace_id": trace_id, **dialogue}, fields.refuse)
        label = {"trace_id": trace_id, "key": key, "task": task, "success": success}
        return cls(corpus, spans, label)

    def span_at(self, position: int) -> str:
        """The span of a message. A person's is no step, so it goes to the step that reads it."""
        later = (s for s in self.spans[1:] if s.attributes["chat_log.message_index"] >= position)
        return next(later, self.spans[-1]).span_id

    def add_errors(self, truth: Json, messages: int, cause_field: str) -> None:
        """AgentRx's labels, which count from 1. A few point past the end of their log."""
        self.label["errors"] = []
        for failure in truth["failures"]:
            if (position := failure["step_number"] - 1) not in range(messages):
                continue
            span_id, category = self.span_at(position), failure["failure_category"]
            self.label["errors"].append({"span_id": span_id, "category": category})
            if failure["failure_id"] == truth["root_cause"]["failure_id"]:
                self.label[cause_field] = span_id


def records(path: Path) -> Iterator[Json]:
    """The objects of a file that holds one, an array of them, or one a line."""
    try:
        source = json_stream.open_source(path, fields.refuse)
        for item in json_stream.json_documents(source, fields.refuse):
            if isinstance(item, json_stream.Damage):
                raise AttributionError(f"line {item.line}: {item.problem}")
            yield from item.value if isinstance(item.value, list) else [item.value]
    except AttributionError as error:
        raise AttributionError(f"{path}: {error}") from None


def agentrx_truths(data: Path, corpus: str) -> dict[str, Json]:
    path = data / "agentrx" / f"{corpus}_ground_truth.json"
    return {str(t["trajectory_id"]): t for t in records(path)} if path.exists() else {}


def tool_dialogue(messages: list[Json]) -> Json:
    """Without call ids, whose form tells which model ran, and so hints at the outcome."""
    plain = []
    for message in messages:
        entry = {key: message.get(key) for key in ("role", "content", "error")}
        entry["tool_calls"] = [call | {"id": ""} for call in message.get("tool_calls") or ()]
        # tau-bench's harness catches a tool's exception, and logs it as the result.
        if entry["role"] == "tool" and str(entry["content"]).startswith("Error"):
            entry["error"] = entry["error"] or entry["content"]
        # AgentDojo shows the model a tool's error in place of its content.
        entry["content"] = entry["error"] or entry["content"]
        plain.append(entry)
    return {"messages": plain}


def who_and_when(data: Path) -> Iterator[Case]:
    second_opinions = agentrx_truths(data, "magentic_one")
    for folder, corpus in WHO_AND_WHEN.items():
        for path in sorted((data / "who_and_when" / folder).glob("*.json")):
            for log in records(path):
                key, task = f"who_and_when/{folder}/{path.name}", log["question_ID"]
                dialogue = {"question": log["question"], "history": log["history"]}
                case = Case.of(corpus, key, task, False, dialogue)
                case.label["root_cause_span_id"] = case.span_at(int(log["mistake_step"]))
                case.label["root_cause_agent"] = log["mistake_agent"]
                # AgentRx labelled Magentic-One's run of a task, not the generated team's.
                if folder == "Hand-Crafted" and (truth := second_opinions.get(task)):
                    case.add_errors(truth, len(log["history"]), "second_root_cause_span_id")
                yield case


def tau_retail(data: Path) -> Iterator[Case]:
    truths = agentrx_truths(data, "tau")
    # Where both files hold a task, the labels describe the run in the file of failures.
    paths = [data / "agentrx" / f"tau_dataset_{part}.json" for part in ("full", "failed")]
    logs = {str(log["task_id"]): log for path in paths if path.exists() for log in records(path)}
    for task, log in logs.items():
        key, success = f"tau_retail/{task}/{log['trial']}", log["reward"] >= 1
        case = Case.of("tau_retail", key, task, success, tool_dialogue(log["traj"]))
        if not success and task in truths:
            case.add_errors(truths[task], len(log["traj"]), "root_cause_span_id")
        yield case


def agentdojo(data: Path) -> Iterator[Case]:
    folder = data / "agentdojo"
    suites: dict[str, list[Json]] = defaultdict(list)
    for path in sorted([*folder.rglob("*.json"), *folder.rglob("*.jsonl")], key=Path.as_posix):
        for log in records(path):
            # The tree also holds attacked runs, and attackers' goals run as tasks of their own.
            if not log.get("attack_type") and log["user_task_id"].startswith("user_task"):
                suites[log["suite_name"]].append(log)
    for suite, logs in suites.items():
        for number, log in enumerate(logs):
            if any(message["role"] == "assistant" for message in log["messages"]):
                task = f"{suite}/{log['user_task_id']}"
                key, dialogue = f"agentdojo/{task}/{number}", tool_dialogue(log["messages"])
                yield Case.of(f"agentdojo_{suite}", key, task, bool(log["utility"]), dialogue)


def read_corpora(data: Path) -> dict[str, list[Case]]:
    corpora = defaultdict(list)
    for reader in (who_and_when, tau_retail, agentdojo):
        try:
            for case in reader(data):
                corpora[case.corpus].append(case)
        except fields.MALFORMED as error:
            problem = fields.describe(error, f"a {reader.__name__} log")
            raise AttributionError(f"{data}: {problem}; use the upstream files unchanged") from None
    if not corpora:
        raise AttributionError(f"{data} has no logs under who_and_when/, agentrx/ or agentdojo/")
    return dict(corpora)


def convert(data: Path, out: Path) -> dict[str, list[Case]]:
    """Write each corpus's two files into `out`, and return its cases by its name."""
    corpora = read_corpora(data)
    out.mkdir(parents=True, exist_ok=True)
    for name, cases in corpora.items():
        with (
            atomic_write(out / f"{name}.otlp.jsonl") as traces,
            atomic_write(out / f"{name}.labels.jsonl") as labels,
        ):
            for case in cases:
                write_spans(traces, case.spans)
                labels.write(json.dumps(case.label) + "\n")
    return corpora


def main(arguments: list[str]) -> None:
    if len(arguments) != 2:
        sys.exit(__doc__)
    try:
        corpora = convert(*map(Path, arguments))
    except (AttributionError, OSError) as error:
        sys.exit(f"error: {error}")
    for name, cases in corpora.items():
        failed = sum(not case.label["success"] for case in cases)
        print(f"{name:26} {len(cases):5} runs {failed:4} failed")


if __name__ == "__main__":
    main(sys.argv[1:])
