"""How often `compare` is right on real runs with planted changes, and what it costs.

    python -m benchmarks.comparison FILE...          each an app's OTLP/JSON lines, in GenAI's keys
    python -m benchmarks.comparison --cost FILE      two windows of 10,000 runs, copied from these

A change is planted in the spans. Each version of a run is analysed once, and windows are then
drawn from the versions, by conversation.
"""

import argparse
import copy
import re
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import cycle, islice
from pathlib import Path
from random import Random

from benchmarks.processes import COMMAND, measure
from otel_attribution.analysis import Analyzer
from otel_attribution.comparison.report import compare_runs
from otel_attribution.comparison.summaries import summarize
from otel_attribution.ingest.files.traces import read_traces, to_trace

RESULT, TOOL = "gen_ai.tool.call.result", "gen_ai.tool.name"
TRACES, PAIRS, TRIALS, WINDOW_RUNS = 600, 40, 10, 10_000


def conversations_of(groups, tool=None, result=None):
    """With a tool, each of its calls gives this result."""

    def edited(span):
        is_hit = tool and span.attributes.get(TOOL) == tool
        return replace(span, attributes={**span.attributes, RESULT: result}) if is_hit else span

    traces = (to_trace(replace(group, spans=list(map(edited, group.spans)))) for group in groups)
    found = defaultdict(list)
    for analysis in Analyzer().stream(traces):
        for run in summarize(analysis):
            found[run.conversation].append(run)
    return list(found.values())


def compared(before, after, dated=False):
    """Conversation n starts at second n."""
    runs = []
    for index, conversation in enumerate([*before, *after]):
        for turn, run in enumerate(map(copy.copy, conversation)):
            run.start_ns, run.after = index * 10**9 + turn, not dated and index >= len(before)
            runs.append(run)
    return compare_runs(runs, ["input"] if dated else ["before", "after"])


def by_topic(conversations, rng, strays):
    """Two windows, of the tasks with and without a common word. Some stray into the other."""
    words = [set(re.findall(r"[a-z]{4,}", each[0].task.lower())) for each in conversations]
    counts = Counter(word for each in words for word in sorted(each))
    if not (common := [w for w, count in counts.items() if 0.15 <= count / len(words) <= 0.7]):
        return None
    word, windows = rng.choice(common), ([], [])
    for conversation, own in zip(conversations, words, strict=True):
        windows[(word in own) != (rng.random() < strays)].append(conversation)
    return rng.sample(windows, 2)


def accuracy(path):
    rng = Random(0)
    groups = list(islice(read_traces(path, print), TRACES))
    calls = [s.attributes for g in groups for s in g.spans if s.attributes.get(RESULT)]
    results = sorted({(each[TOOL], each[RESULT]) for each in calls})
    tool = Counter(name for name, _ in results).most_common(1)[0][0]
    stale = max((result for name, result in results if name == tool), key=len)
    healthy = conversations_of(groups)
    empty, constant = (conversations_of(groups, tool, result) for result in ("{}", stale))

    def draw(changed=healthy, share=1.0, cut=0.5):
        order = rng.sample(range(len(healthy)), len(healthy))
        cut = round(cut * len(order))
        later = [(changed if rng.random() < share else healthy)[index] for index in order[cut:]]
        return [healthy[index] for index in order[:cut]], later

    def names_tool(*windows):
        changes = compared(*windows).changes
        return bool(changes) and changes[0].regression and changes[0].operator == tool

    def is_dated():
        before, after = draw(empty, 0.5, rng.uniform(0.2, 0.8))
        changes = [c for c in compared(before, after, dated=True).changes if c.operator == tool]
        began = [datetime.fromisoformat(c.began).timestamp() for c in changes if c.regression]
        return bool(began) and abs(began[0] - len(before)) <= 0.05 * len(healthy)

    def mixes(strays, rng):
        drawn = filter(None, (by_topic(healthy, rng, strays) for _ in range(TRIALS)))
        return [compared(*windows).regressed for windows in drawn]

    outcomes = [
        [compared(*draw()).regressed for _ in range(PAIRS)],
        [compared(*draw(), dated=True).regressed for _ in range(TRIALS)],
        mixes(0.2, rng),
        mixes(0, Random(1)),
        [names_tool(*draw(empty)) for _ in range(TRIALS)],
        [names_tool(*draw(empty, 0.3)) for _ in range(TRIALS)],
        [names_tool(*draw(constant)) for _ in range(TRIALS)],
        [is_dated() for _ in range(TRIALS)],
    ]
    cells = [f"{sum(each)}/{len(each)}" if each else "no task text" for each in outcomes]
    print(f"| {path.name.split('.')[0]} | {len(healthy) // 2} | {' | '.join(cells)} |", flush=True)


def cost(path):
    lines = cycle(path.read_text("utf-8").splitlines(keepends=True))
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "before"), Path(folder, "after")]
        for side, file in enumerate(files):
            with file.open("w", encoding="utf-8") as stream:
                for n, line in enumerate(islice(lines, WINDOW_RUNS)):
                    fresh = f'"traceId": "{side + 1:016x}{n:016x}"'
                    stream.write(re.sub(r'"traceId": ?"\w+"', fresh, line))
        analyze = measure(*COMMAND, "analyze", *files, "--json")
        compare = measure(*COMMAND, "compare", *files, "--json")
    ratio = compare.cpu_seconds / analyze.cpu_seconds
    print(f"{compare.cpu_seconds:.0f} s of CPU, {ratio:.2f} times `analyze --json`,", end=" ")
    print(f"{compare.peak_megabytes:.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--cost", action="store_true")
    options = parser.parse_args()
    if not options.cost:
        failed = (
            "no change: failed | the same, over time | another mix: failed | other tasks: failed"
        )
        print(f"| app | conversations a window | {failed} | empty | 30% empty | stale | dated |")
        print("|---" * 10 + "|")
    for path in options.files:
        (cost if options.cost else accuracy)(path)


if __name__ == "__main__":
    main()
