"""`demo`: a scripted app under the real span processor, with faults to find."""

from __future__ import annotations

import json
from contextlib import closing
from typing import TYPE_CHECKING

import click

from otel_attribution.cli import output
from otel_attribution.demo import script
from otel_attribution.schemas import attributes as names

if TYPE_CHECKING:
    from rich.console import Console

    from otel_attribution.demo.pipeline import ExportedRun

_PARTS = {
    script.UNPERFORMED_ACTION: "1. With the bundled model, which has never seen this app",
    script.SWALLOWED_ERROR: "2. With a model trained on healthy runs of this app",
}
_DRAWN = (script.UNPERFORMED_ACTION, script.SWALLOWED_ERROR)
_STORIES = {
    script.UNPERFORMED_ACTION: "the refund is announced, and never made",
    script.FAILED_WRITE: "the refund fails under an OK status, and is announced anyway",
    script.ANSWER_FROM_NOTHING: "the look-up is empty, and the parcel is made up",
    script.CUT_REPLY: "the customer gets half a sentence",
    script.CALL_AS_TEXT: "the customer gets the model's markup",
    script.LOOP: "the agent keeps asking what it has already been told",
    script.SWALLOWED_ERROR: "no span is marked as failed, and the refund is made up",
    script.TOKEN_BLOW_UP: "the answer is right, and the bill is not",
}
_SHOWN_ATTRIBUTES = (
    names.TRACE_ANOMALOUS,
    names.ROOT_CAUSE_AGENT,
    names.ROOT_CAUSE_CATEGORY,
    names.ROOT_CAUSE_SUMMARY,
)
_NEXT_STEPS = {
    "In your app, replace BatchSpanProcessor:": [
        "from otel_attribution import AttributionSpanProcessor",
        "provider.add_span_processor(AttributionSpanProcessor(OTLPSpanExporter()))",
    ],
    "Or start from traces that you have. The first command needs no training:": [
        "otel-attribution analyze traces.json",
        "otel-attribution calibrate traces/ --out model",
    ],
}
_SEND_HINT = {
    "To see these runs in your tracing backend:": [
        "otel-attribution demo --endpoint http://localhost:4318"
    ]
}


@click.command("demo")
@click.option("--endpoint", metavar="URL", help="Also send the runs to an OTLP/HTTP receiver.")
def command(endpoint: str | None) -> None:
    """Watch it find the faults in a scripted app. Needs no key, backend or network."""
    from otel_attribution.demo.app import SERVICE
    from otel_attribution.demo.pipeline import run_scenarios
    from otel_attribution.otlp.sender import OtlpSender

    # Made first, so that a bad URL fails at once.
    sender = None if endpoint is None else OtlpSender(endpoint)
    runs = run_scenarios()
    console = output.stdout_console()
    _show_runs(console, runs)
    _show_attributes(console, next(run for run in runs if run.scenario == script.SWALLOWED_ERROR))
    _show_next_steps(console, _NEXT_STEPS if sender else _NEXT_STEPS | _SEND_HINT)
    if sender:
        with closing(sender):
            sender.add([span for run in runs for span in run.spans])
            sender.flush()
        search = f"search service {SERVICE} for {names.TRACE_ANOMALOUS}=true"
        output.tell("sent", f"{sender.sent_spans} spans to {sender.shown_url}; {search}")


def _show_runs(console: Console, runs: list[ExportedRun]) -> None:
    from otel_attribution.reports.terminal import print_analysis

    healthy = [run for run in runs if run.scenario == script.HEALTHY]
    faulty = [run for run in runs if run.scenario != script.HEALTHY]
    console.print(
        f"A shop's support agents handle {len(runs)} requests, and {len(faulty)} go wrong. Their "
        "model's replies are scripted. The tracing and the scoring are real.\n"
    )
    for run in faulty:
        if run.scenario in _PARTS:
            _heading(console, _PARTS[run.scenario])
        console.print(f"{run.scenario.capitalize()}: {_STORIES[run.scenario]}", style="bold")
        if run.scenario in _DRAWN:
            console.print(f'"{run.played.answer}"', style="italic")
            print_analysis(console, run.analysis)
        else:
            verdict = run.root.attributes.get(names.ROOT_CAUSE_SUMMARY, "not flagged")
            console.print(f"  {verdict}\n")
    _heading(console, "Result")
    console.print(
        f"  Faulty runs flagged: {sum(run.is_flagged for run in faulty)} of {len(faulty)}, "
        f"{sum(run.is_traced_to_fault for run in faulty)} at the step that the script broke.\n"
        f"  Healthy runs flagged: {sum(run.is_flagged for run in healthy)} of {len(healthy)}.\n"
    )


def _show_attributes(console: Console, run: ExportedRun) -> None:
    console.print(f"  Your backend gets it as attributes. On the {run.scenario}'s root span:")
    found = run.root.attributes
    for name in filter(found.__contains__, _SHOWN_ATTRIBUTES):
        value = json.dumps(found[name], ensure_ascii=console.options.ascii_only)
        console.print(f"    {name} = {value}", style="cyan", soft_wrap=True)
    console.print()


def _show_next_steps(console: Console, steps: dict[str, list[str]]) -> None:
    _heading(console, "Next")
    for advice, lines in steps.items():
        console.print(f"  {advice}")
        for line in lines:
            console.print(f"    {line}", style="cyan", soft_wrap=True)


def _heading(console: Console, text: str) -> None:
    console.print(text, style="bold underline")
