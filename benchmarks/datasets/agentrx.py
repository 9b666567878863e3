"""AgentRx's tau-bench retail runs, and its labels of them and of Magentic-One's runs."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.datasets.logs import Log, records, tool_dialogue
from otel_attribution.otlp.fields import Json


def read(folder: Path) -> Iterator[Log]:
    truths = ground_truths(folder, "tau")
    # Where both files hold a task, the labels describe the run in the file of failures.
    paths = [folder / f"tau_dataset_{part}.json" for part in ("full", "failed")]
    runs = {str(run["task_id"]): run for path in paths if path.exists() for run in records(path)}
    for task, run in runs.items():
        key = f"tau_retail/{task}/{run['trial']}"
        log = Log(
            "tau-retail", "tau_retail", key, task, run["reward"] >= 1, tool_dialogue(run["traj"])
        )
        if not log.success and task in truths:
            add_errors(log, truths[task], len(run["traj"]), "root_cause_span_id")
        yield log


def ground_truths(folder: Path, corpus: str) -> dict[str, Json]:
    path = folder / f"{corpus}_ground_truth.json"
    return {str(t["trajectory_id"]): t for t in records(path)} if path.exists() else {}


def add_errors(log: Log, truth: Json, messages: int, cause_key: str) -> None:
    """The labels count from 1. A few point past the end of their log."""
    log.errors = []
    for failure in truth["failures"]:
        if (index := failure["step_number"] - 1) in range(messages):
            log.errors.append((index, failure["failure_category"]))
            if failure["failure_id"] == truth["root_cause"]["failure_id"]:
                log.pointers[cause_key] = index
