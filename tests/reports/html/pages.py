"""Runs to put on a page, and pages to read back."""

import json
from html.parser import HTMLParser

from otel_attribution.error_graph.inference import load_graph
from otel_attribution.judge.merge import apply_verdict
from otel_attribution.judge.verdicts import JudgeRunVerdict, JudgeVerdict
from otel_attribution.reports.html.page import Page
from otel_attribution.schemas.report import Analysis, JudgedError
from tests.support.episodes import analysis_of
from tests.support.spans import EPOCH_NS, agent, llm, tool
from tests.support.trace_files import crashed_run, healthy_run

MARKUP = '</script><!--<script><img src=x onerror="document.title=1">$style &amp;'
PHONE = {"width": 360, "height": 740}
SELECTED_STEP = "#step-list [aria-selected=true]"


def page_of(traces, **options):
    """Each trace is its spans, or its analysis."""
    page = Page(["runs.jsonl"], **options)
    for trace in traces:
        page.add(trace if isinstance(trace, Analysis) else analysis_of(trace))
    return "".join(page.render(load_graph()))


def runs(page, **filters):
    """The rows of a browser's list of runs."""
    return page.locator("#run-list").get_by_role("option", **filters)


def looping_run(task="Find my parcel"):
    top = agent("support", task=task)
    return [top, *(tool(top, "locate", {"id": 7}, "in transit") for _ in range(6))]


def mixed():
    return [healthy_run(), looping_run(), looping_run("Trace my kettle"), crashed_run()]


def at_hour(hour, spans):
    shift = EPOCH_NS + hour * 3600 * 10**9 - spans[0].start_ns
    for each in spans:
        each.start_ns, each.end_ns = each.start_ns + shift, each.end_ns + shift
    return spans


def limited_then_looping():
    spans = looping_run()
    first = tool(spans[0], "quota", error="HTTPError: 429", start_ns=spans[0].start_ns + 1)
    return [*spans, first]


def run_saying(text):
    """A crash with `text` in every place that an app can write to."""
    error = f"ValueError: {text}"
    top = agent(text, task=text, error=error)
    top.resource.attributes = {"service.name": text}
    model = {"gen_ai.request.model": text, "gen_ai.system_instructions": text}
    call = llm(top, text, text, {text: {"q": text}}, attributes=model)
    return [top, call, tool(top, "read", text, text), tool(top, text, text, error=error)]


def long_run(calls, result="ok"):
    """Its last span is the tool that raised."""
    top = agent("crawler", task="Index every page", error="TimeoutError: no answer")
    fetches = [tool(top, "fetch", {"page": f"p{n}x"}, f"{n} {result}") for n in range(calls)]
    return [top, *fetches, tool(top, "save", {"to": "index"}, error="TimeoutError: no answer")]


def judged_run(evidence):
    spans = healthy_run()
    top, cause, _, symptom = (span.span_id for span in spans)
    verdict = JudgeVerdict(
        trace_id=spans[0].trace_id,
        root_cause_span_id=cause,
        errors=[
            JudgedError(cause, 1, "Tool Selection Errors", evidence, 0.9),
            JudgedError(symptom, 3, "Goal Deviation", "answers another", 0.6, cause, "observed"),
        ],
        runs=[JudgeRunVerdict(span_id=top, failed=True, root_cause_span_id=cause, reasoning="")],
        model="judge",
        strategy="all",
        taxonomy="trail",
        input_tokens=1,
        output_tokens=1,
        key="",
    )
    return apply_verdict(analysis_of(spans), verdict, quote=True)


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.elements = []  # [tag, attributes, text]
        self.feed(text)
        scripts = [(given, body) for tag, given, body in self.elements if tag == "script"]
        self.blocks = {given["id"]: json.loads(body) for given, body in scripts if "id" in given}
        self.data = self.blocks["data"]
        self.runs = self.data["runs"]

    def handle_starttag(self, tag, attrs):
        self.elements.append([tag, dict(attrs), None])

    def handle_data(self, data):
        if self.elements and self.elements[-1][2] is None:
            self.elements[-1][2] = data

    def detail(self, index=0):
        return self.blocks[self.runs[index]["block"]]
