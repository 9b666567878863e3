"""Trace files for tests: writing them, and reading them back with their warnings."""

import json

from otel_attribution.ingest.files.traces import read_traces
from otel_attribution.otlp import spans_to_json
from tests.support.spans import agent, llm, tool


def otlp_line(spans):
    return json.dumps(spans_to_json(spans)) + "\n"


def write(path, content):
    """`content` is bytes, text, or a value to write as JSON."""
    if not isinstance(content, bytes | str):
        content = json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(*paths):
    warnings = []
    return [span for group in read_traces(paths, warnings.append) for span in group.spans], warnings


def ids(spans):
    return [span.span_id for span in spans]


def healthy_run():
    top = agent("support", task="Où est ma commande 7?", answer="It has shipped.")
    return [
        top,
        llm(top, "Où est ma commande 7?", calls={"lookup": {"id": 7}}, tokens=(120, 12)),
        tool(top, "lookup", {"id": 7}, "shipped"),
        llm(top, reply="It has shipped.", tokens=(150, 5)),
    ]


def crashed_run():
    """Its last span is the tool that raised."""
    error = "ConnectionError: carrier is down"
    top = agent("support", task="Where is order 7?", error=error)
    return [
        top,
        llm(top, "Where is order 7?", calls={"track": {"id": 7}}, tokens=(120, 12)),
        tool(top, "track", {"id": 7}, error=error),
    ]
