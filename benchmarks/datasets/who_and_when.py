"""Who&When's failed multi-agent runs, each with the step and the agent at fault."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets import agentrx
from benchmarks.datasets.logs import Log, records

CORPORA = {
    "Algorithm-Generated": "who_and_when_generated",
    "Hand-Crafted": "who_and_when_handcrafted",
}


def read(folder: Path) -> Iterator[Log]:
    second_labels = agentrx.ground_truths(folder.with_name("agentrx"), "magentic_one")
    for part, corpus in CORPORA.items():
        for path in sorted((folder / part).glob("*.json")):
            for run in records(path):
                key, task = f"who_and_when/{part}/{path.name}", run["question_ID"]
                dialogue = {"question": run["question"], "history": run["history"]}
                log = Log("who-and-when", corpus, key, task, False, dialogue)
                log.pointers["root_cause_span_id"] = int(run["mistake_step"])
                log.details["root_cause_agent"] = run["mistake_agent"]
                # AgentRx labelled Magentic-One's run of a task, not the generated team's.
                if part == "Hand-Crafted" and (truth := second_labels.get(task)):
                    agentrx.add_errors(log, truth, len(run["history"]), "second_root_cause_span_id")
                yield log
