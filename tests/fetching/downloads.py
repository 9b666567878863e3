"""Traces to store in a backend, and `fetch` to get them back."""

import time

from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.otlp import spans_from_json
from otel_attribution.schemas.span import Resource, Span

HOUR_NS = 3600 * 10**9
NOW_NS = int(time.time()) * 10**9


def run_at(number, age_ns, service="shop", **attributes):
    """A trace of two spans, whose id has leading zeros. The second starts a second later."""
    resource, start = Resource({"service.name": service}), NOW_NS - age_ns
    trace_id, top, child = f"{number + 1:032x}", f"{2 * number + 1:016x}", f"{2 * number + 2:016x}"
    attributes["gen_ai.operation.name"] = "invoke_agent"
    tool = {"gen_ai.operation.name": "execute_tool"}
    return [
        Span(trace_id, top, None, "agent", start, start + 3 * 10**9, attributes, resource=resource),
        Span(
            trace_id, child, top, "tool", start + 10**9, start + 2 * 10**9, tool, resource=resource
        ),
    ]


def runs(count, service="shop", first=0, apart_ns=20 * 10**9):
    ages = (HOUR_NS + n * apart_ns for n in range(count))
    return [span for n, age in enumerate(ages, first) for span in run_at(n, age, service)]


def fetch(*arguments, exit_code=0, **variables):
    result = CliRunner().invoke(main, ["fetch", *map(str, arguments)], env=variables)
    assert result.exit_code == exit_code, result.stderr or result.exception
    return result


def spans_of(text):
    return [span for line in text.splitlines() for span in spans_from_json(line)]


def ids(spans):
    """In order, and with any repeat."""
    return sorted((span.trace_id, span.span_id, span.parent_id or "") for span in spans)


def fetched_ids(*arguments):
    return ids(spans_of(fetch(*arguments).stdout))
