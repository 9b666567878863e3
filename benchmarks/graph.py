"""How well the graph builder finds a planted graph, and what building and the chain cost.

    python -m benchmarks.graph

Costs are CPU time, each beside a baseline from the same run.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path
from random import Random
from statistics import fmean

from otel_attribution.analysis import Analyzer
from otel_attribution.attribution.chain import mark_chain
from otel_attribution.attribution.graph import build_graph, inference_edges
from otel_attribution.attribution.graph.inference import chain_links
from otel_attribution.schemas.taxonomy import load_taxonomy
from otel_attribution.scoring.reading import read_run
from tests.support import planted, spans

SEEDS = range(20)
PARSE = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"


def pairs(edges):
    return {(edge.source, edge.target) for edge in edges}


def recovery():
    print("| traces | planted edges found, of 6 | other candidates | shuffled: candidates "
          "| shuffled: edges in use |\n|---|---|---|---|---|")  # fmt: skip
    for count in (50, 200, 1000, 10_000):
        rows = []
        for seed in SEEDS:
            traces = planted.draw(count, seed=seed)
            found = pairs(edge for edge in build_graph(traces).edges if edge.candidate)
            null = build_graph(planted.shuffled(traces, seed))
            hits = len(found & planted.PLANTED.keys())
            false = sum(edge.candidate for edge in null.edges)
            rows.append((hits, len(found) - hits, false, len(inference_edges(null))))
        means = " | ".join(f"{fmean(column):.2f}" for column in zip(*rows, strict=True))
        print(f"| {count:,} | {means} |")


def cpu_seconds(*arguments):
    before = os.times()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def building(folder):
    names, random = list(load_taxonomy().categories), Random(0)
    dense = {pair: 0.3 for pair in combinations(names, 2) if random.random() < 0.3}
    print("\n| 10,000 traces | edges | seconds | times parsing the file |\n|---|---|---|---|")
    for title, edges, options in (
        ("10 categories", planted.PLANTED, []),
        ("21 densely linked categories", dense, []),
        ("the same, `--bootstraps 100`", dense, ["--bootstraps", 100]),
    ):
        labels = planted.write_labels(folder / "labels.jsonl", planted.draw(10_000, edges))
        out = folder / "graph.json"
        command = ["-m", "otel_attribution", "graph", "build", labels, "--out", out, *options]
        seconds, baseline = cpu_seconds(*command), cpu_seconds("-c", PARSE, labels)
        found = len(json.loads(out.read_text())["edges"])
        print(f"| {title} | {found} | {seconds:.1f} | {seconds / baseline:.0f} |")


def chain():
    analyzer = Analyzer()
    links = chain_links(analyzer.graph)
    print("\n| steps in a failing loop | chain, µs a step | share of the analysis |\n|---|---|---|")
    for turns in (50, 500, 5000):
        top = spans.agent("desk", task="Track parcel 4711")
        made = [top]
        for _ in range(turns):
            made.append(spans.llm(top, calls={"track": {"id": 4711}}))
            made.append(spans.tool(top, "track", {"id": 4711}, error="TimeoutError: no reply"))
        trace = spans.trace_of(made)
        start = time.process_time()
        (analysis,) = analyzer.analyze([trace])
        whole = time.process_time() - start
        reading = read_run(trace.runs[0])
        start = time.process_time()
        mark_chain(reading, analysis.report.steps, 2, links)
        part = time.process_time() - start
        print(f"| {len(made):,} | {1e6 * part / len(made):.0f} | {part / whole:.0%} |")


if __name__ == "__main__":
    recovery()
    with tempfile.TemporaryDirectory() as scratch:
        building(Path(scratch))
    chain()
