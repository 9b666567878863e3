"""AgentDojo's ordinary runs, with the outcomes of its task checkers."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets.logs import Log, records, tool_dialogue


def read(folder: Path) -> Iterator[Log]:
    seen: Counter[str] = Counter()
    for path in sorted([*folder.rglob("*.json"), *folder.rglob("*.jsonl")], key=Path.as_posix):
        for run in records(path):
            # The tree also holds attacked runs, and attackers' goals run as tasks of their own.
            if run.get("attack_type") or not run["user_task_id"].startswith("user_task"):
                continue
            suite = run["suite_name"]
            task = f"{suite}/{run['user_task_id']}"
            key = f"agentdojo/{task}/{seen[suite]}"
            seen[suite] += 1
            if any(message["role"] == "assistant" for message in run["messages"]):
                dialogue = tool_dialogue(run["messages"])
                yield Log(
                    "agentdojo", f"agentdojo_{suite}", key, task, bool(run["utility"]), dialogue
                )
