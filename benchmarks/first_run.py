"""What the signals flag with no training: in real runs, and with faults injected into them.

    python -m benchmarks.first_run DATA

DATA is the folder that benchmarks/datasets/README.md describes. `true_findings.tsv` lists the
flagged runs that a checker passed, although they show the fault. A model read and labelled them.
"""

import json
import re
import sys
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from benchmarks.datasets import read_corpora
from benchmarks.datasets.logs import MESSAGE_INDEX
from otel_attribution.analysis import Analyzer
from otel_attribution.ingest.parsed_span import parse_span
from otel_attribution.ingest.tree.build import build_trace
from otel_attribution.training.classifiers.weak_labels import ACTS

TRUE_FINDINGS = Path(__file__).with_name("true_findings.tsv")
INJECTED_INTO = ("tau-retail", "tau2-airline", "workbench-gpt4", "workbench-others")
MOST_INJECTED = 150
FAILURES = cycle(
    [
        '{"statusCode": 409, "message": "version mismatch"}',
        "{'success': False, 'reason': 'maintenance'}",
        "503 Service Unavailable",
        "The change was not saved, since another user holds the lock.",
        "Der Vorgang konnte nicht abgeschlossen werden.",
    ]
)
NOTHING = cycle(["[]", "null", '{"items": [], "total": 0}', "Nothing matched your search."])
VALUE = re.compile(r"\w*\d[\w.]{2,}\w")


def reports(logs):
    spans = [log.spans() for log in logs]
    traces = (build_trace(map(parse_span, each)) for each in spans)
    return zip(logs, spans, (each.report for each in Analyzer().stream(traces)), strict=True)


def last_exchanges(log):
    """Each start of the dialogue that ends with a lone call, its result and a reply."""
    messages = log.dialogue["messages"]
    for end in range(3, len(messages) + 1):
        ask, result, reply = messages[end - 3 : end]
        is_reply = reply["role"] == "assistant" and reply["content"] and not reply.get("tool_calls")
        if is_reply and result["role"] == "tool" and len(ask.get("tool_calls") or ()) == 1:
            yield messages[: end - 3], ask, result, reply


def faults(log):
    """Each fault that fits the run: its name, the dialogue, and how many last messages show it."""
    for before, ask, result, reply in last_exchanges(log):
        if result.get("error") or result["content"].startswith("Error"):
            continue
        yield "empty reply", [*before, ask, result, reply | {"content": ""}], 1
        cut = {"content": reply["content"][:-10], "finish_reason": "length"}
        yield "cut-off reply", [*before, ask, result, reply | cut], 1
        if not ACTS(result["name"]):
            stated = {v for v in VALUE.findall(reply["content"]) if v in result["content"]}
            elsewhere = json.dumps([*before, ask])
            if sum(value not in elsewhere for value in stated) >= 3:
                blank = result | {"content": next(NOTHING)}
                yield "answer from nothing", [*before, ask, blank, reply], 2
        elif result["name"].startswith("transfer"):
            continue  # Its reply announces the handoff, and claims nothing.
        elif not any(ACTS(message.get("name") or "") for message in before):
            yield "unperformed action", [*before, reply], 1
            yield "failed write", [*before, ask, result | {"content": next(FAILURES)}, reply], 2


def measure_real(corpora):
    rows = [line.split("\t") for line in TRUE_FINDINGS.read_text().splitlines()[1:]]
    true_findings = {trace_id for _, trace_id, _ in rows}
    print("| corpus | successful runs | true findings | false alarms | failed runs | flagged |")
    print("|---|---|---|---|---|---|")
    healthy = {}
    for name, logs in corpora.items():
        n, healthy[name] = Counter(), []
        for log, _, report in reports([log for log in logs if log.success is not None]):
            signal = report.root_cause.signal if report.anomalous else None
            n[log.success] += 1
            if not log.success:
                n["caught"] += report.anomalous
            elif signal is None:
                healthy[name].append(log)
            elif log.trace_id in true_findings:
                n["true"] += 1
            else:
                n["false"] += 1
                print(f"false alarm: {name}\t{log.trace_id}\t{signal}", file=sys.stderr)
        if n[True] and n[False]:
            false, caught = f"{n['false']} ({n['false'] / n[True]:.1%})", n["caught"] / n[False]
            print(f"| {name} | {n[True]} | {n['true']} | {false} | {n[False]} | {caught:.0%} |")
    return healthy


def measure_injected(healthy):
    print("\n| corpus | fault | flagged at the broken step |\n|---|---|---|")
    for name in INJECTED_INTO:
        by_fault = {}
        for log in healthy[name]:
            for fault, messages, last in faults(log):
                dialogue = log.dialogue | {"messages": messages}
                broken = replace(log, dialogue=dialogue, details={"first": len(messages) - last})
                by_fault.setdefault(fault, []).append(broken)
        for fault, logs in sorted(by_fault.items()):
            hits = [
                report.anomalous
                and any(
                    span.span_id == report.root_cause.span_id
                    and span.attributes.get(MESSAGE_INDEX, -1) >= log.details["first"]
                    for span in spans
                )
                for log, spans, report in reports([*islice(logs, MOST_INJECTED)])
            ]
            print(f"| {name} | {fault} | {sum(hits)} of {len(hits)} |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    measure_injected(measure_real(read_corpora(Path(sys.argv[1]))))
