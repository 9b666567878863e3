"""How well the graph builder finds a planted graph, and what building and the chain cost.

    python -m benchmarks.graph

Costs are CPU time, each beside a baseline from the same run.
"""

import json
import tempfile
import time
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean

from benchmarks.processes import COMMAND, PARSE_JSON, measure
from otel_attribution.analysis import Analyzer
from otel_attribution.attribution.chain import mark_chain
from otel_attribution.error_graph.building import build_graph
from otel_attribution.error_graph.inference import chain_links, explaining_edges, inference_edges
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.scoring.parsed_run import parse_run
from tests.support import planted, spans
from tests.support.trace_files import otlp_line

SEEDS = range(20)
TRACES = 10_000
TOOLS = {
    "search": ("HTTPError: 429", "Rate Limiting"),
    "fetch": ("KeyError: not found", "Resource Not Found"),
    "render": ("TimeoutError: no reply", "Timeout Issues"),
    "send": ("HTTPError: 503", "Service Errors"),
}


def recovery():
    print(
        "| traces | planted edges that are candidates, of 6 | other candidates "
        "| planted edges that explain | shuffled: candidates | shuffled: score 0.35 or more "
        "| shuffled: explain |\n|---|---|---|---|---|---|---|"
    )
    for count in (30, 50, 200, 1000, 10_000):
        rows = []
        for seed in SEEDS:
            traces = planted.draw(count, seed=seed)
            graph = build_graph(traces, shuffles=50)
            null = build_graph(planted.shuffled(traces, seed), shuffles=50)
            hits = len(planted.candidates(graph) & planted.PLANTED.keys())
            explain = len(planted.pairs(explaining_edges(graph)) & planted.PLANTED.keys())
            noise = planted.candidates(null), inference_edges(null), explaining_edges(null)
            rows.append((hits, len(planted.candidates(graph)) - hits, explain, *map(len, noise)))
        means = " | ".join(f"{fmean(column):.1f}" for column in zip(*rows, strict=True))
        print(f"| {count:,} | {means} |")


def write_runs(folder):
    """Runs of ten spans, in which one failed call makes the later ones likelier to fail."""
    random = Random(0)
    runs, labels = folder / "runs.jsonl", folder / "spans.jsonl"
    with runs.open("w") as run_lines, labels.open("w") as label_lines:
        for number in range(TRACES):
            top = spans.agent("desk", task=f"Find and send report {number}")
            made, errors = [top], []
            for name, (error, category) in TOOLS.items():
                fails = random.random() < (0.5 if errors else 0.1)
                made.append(spans.llm(top, calls={name: {"id": number}}))
                ending = {"error": error} if fails else {"result": "Done."}
                made.append(spans.tool(top, name, {"id": number}, **ending))
                errors += [{"span_id": made[-1].span_id, "category": category}] * fails
            run_lines.write(otlp_line([*made, spans.llm(top, reply="It is sent.")]))
            label_lines.write(json.dumps({"trace_id": top.trace_id, "errors": errors}) + "\n")
    return runs, labels


def building(folder):
    names, random = list(load_taxonomy().categories), Random(0)
    links = {pair: 0.3 for pair in combinations(names, 2) if random.random() < 0.3}
    sparse = planted.write_labels(folder / "sparse.jsonl", planted.draw(TRACES))
    dense = planted.write_labels(folder / "dense.jsonl", planted.draw(TRACES, links))
    runs, labels = write_runs(folder)
    print(f"\n| {TRACES:,} traces | CPU seconds | times parsing the JSON |\n|---|---|---|")
    for title, largest, inputs in (
        ("labels, 9 categories", sparse, [sparse]),
        ("labels, 21 densely linked categories", dense, [dense]),
        ("the same, `--bootstraps 100`", dense, [dense, "--bootstraps", 100]),
        ("labels and `--traces`, 10 spans each", runs, [labels, "--traces", runs]),
        ("signals alone, the same traces", runs, ["--traces", runs]),
    ):
        command = [*COMMAND, "graph", "build", "--out", folder / "graph.json"]
        seconds = measure(*command, *inputs).cpu_seconds
        baseline = measure(*PARSE_JSON, largest).cpu_seconds
        print(f"| {title} | {seconds:.1f} | {seconds / baseline:.0f} |")


def chain():
    analyzer = Analyzer()
    links = chain_links(analyzer.graph)
    print("\n| steps in a failing loop | chain, µs a step | share of the analysis |\n|---|---|---|")
    for turns in (50, 5000):
        top = spans.agent("desk", task="Track parcel 4711")
        made = [top]
        for _ in range(turns):
            made.append(spans.llm(top, calls={"track": {"id": 4711}}))
            made.append(spans.tool(top, "track", {"id": 4711}, error="TimeoutError: no reply"))
        trace = spans.trace_of(made)
        start = time.process_time()
        (analysis,) = analyzer.analyze([trace])
        whole = time.process_time() - start
        parsed = parse_run(trace.runs[0])
        start = time.process_time()
        mark_chain(parsed, analysis.report.steps, 2, links)
        part = time.process_time() - start
        print(f"| {len(made):,} | {1e6 * part / len(made):.0f} | {part / whole:.0%} |")


if __name__ == "__main__":
    recovery()
    with tempfile.TemporaryDirectory() as scratch:
        building(Path(scratch))
    chain()
