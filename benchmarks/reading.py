"""How reading and `analyze` scale with the input, beside parsing the same lines with json.loads.

    python benchmarks/reading.py [MEGABYTES]     the largest input; 1000 by default

Each trace's spans are split between the two halves of the file, the worst case for joining them.
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.processes import COMMAND, PARSE_JSON, measure
from otel_attribution.otlp import spans_to_json
from otel_attribution.schemas.span import Span

PLACEHOLDER = "f" * 32
TURNS = 5
SPANS_PER_TRACE = 1 + 2 * TURNS
INPUTS = [(1 / 40, 0), (1 / 10, 50_000), (1, 50_000)]  # A share of the largest, and prompt bytes.
READ = (
    "import sys\nfrom otel_attribution.ingest.files.traces import read_traces\n"
    f"for group in read_traces(sys.argv[1], sys.exit): assert len(group.spans) == {SPANS_PER_TRACE}"
)
ANALYZE = [*COMMAND, "analyze", "--json"]


def message(role, text):
    return {"role": role, "parts": [{"type": "text", "content": text}]}


def trace_lines(prompt_bytes):
    """Two lines of one run. Its texts hold the trace id, so that no cache serves another trace."""
    steps = [("invoke_agent", {"gen_ai.agent.name": "desk"})]
    history = [message("system", "Answer from the order records. " * (prompt_bytes // 31))]
    for turn in range(TURNS):
        history.append(message("user", f"Where is parcel {turn} of order {PLACEHOLDER}?"))
        reply = message("assistant", f"Parcel {turn} of order {PLACEHOLDER} is on its way.")
        chat = {
            "gen_ai.input.messages": json.dumps(history),
            "gen_ai.output.messages": json.dumps([reply]),
            "gen_ai.usage.input_tokens": 500 + 40 * turn,
            "gen_ai.usage.output_tokens": 20,
        }
        tool = {
            "gen_ai.tool.name": "track",
            "gen_ai.tool.call.arguments": json.dumps({"order": PLACEHOLDER, "parcel": turn}),
            "gen_ai.tool.call.result": f"Parcel {turn} of {PLACEHOLDER} left the depot.",
        }
        history.append(reply)
        steps += [("chat", chat), ("execute_tool", tool)]
    spans = [
        Span(
            trace_id=PLACEHOLDER,
            span_id=f"{n:016x}",
            parent_id=f"{1:016x}" if n > 1 else None,
            name=operation,
            start_ns=n * 10**9,
            end_ns=(n + 1 if n > 1 else len(steps) + 1) * 10**9,
            attributes={"gen_ai.operation.name": operation, **attributes},
        )
        for n, (operation, attributes) in enumerate(steps, start=1)
    ]
    return [json.dumps(spans_to_json(half)) + "\n" for half in (spans[TURNS:], spans[:TURNS])]


def write_input(path, megabytes, prompt_bytes):
    lines = trace_lines(prompt_bytes)
    traces = max(1, int(megabytes * 10**6 / sum(map(len, lines))))
    with path.open("w") as stream:
        for line in lines:
            stream.writelines(line.replace(PLACEHOLDER, f"{n + 1:032x}") for n in range(traces))
    return traces * SPANS_PER_TRACE


def main(largest):
    print("| input | spans | job | CPU s | times `json.loads` | spans a second | peak MB |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "traces.jsonl")
        for share, prompt_bytes in INPUTS:
            megabytes = largest * share
            spans = write_input(path, megabytes, prompt_bytes)
            size = f"{megabytes:,.0f} MB, {megabytes * 1000 / spans:.0f} KB a span"
            baseline = measure(*PARSE_JSON, path).cpu_seconds
            for job, arguments in {
                "read and join": ["-c", READ],
                "`analyze --json`": ANALYZE,
            }.items():
                _, seconds, peak = measure(*arguments, path)
                figures = f"{seconds:.1f} | {seconds / baseline:.1f} | {spans / seconds:,.0f}"
                print(f"| {size} | {spans:,} | {job} | {figures} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 1000)
