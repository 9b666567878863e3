"""`analyze`: trace files in, reports out.

Each output is a context manager that gives a `Sink`. All are entered before any input is read, so
that a bad path or URL fails at once. Imports wait until they are needed, to keep `--help` fast.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path

import click

from otel_attribution._internal.errors import AttributionError, Warn
from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.cli.judging import judge_options, open_judge
from otel_attribution.cli.options import PATH, model_option, rules_options
from otel_attribution.judge.options import JudgeOptions
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.rules import Rules
from otel_attribution.schemas.span import Span

Sink = Callable[[list[Span], Analysis], None]

_MAX_TRACE_WARNINGS = 20


@click.command("analyze")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=PATH)
@model_option
@rules_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object a trace.")
@click.option("--all", "whole", is_flag=True, help="Print every step of every run.")
@click.option("--otlp-out", type=PATH, metavar="FILE", help="Write the scored spans as OTLP/JSON.")
@click.option("--html", type=PATH, metavar="FILE", help="Write a self-contained page.")
@click.option("--endpoint", metavar="URL", help="Send the scored spans to an OTLP/HTTP receiver.")
@judge_options()
def command(
    paths: tuple[Path, ...],
    model: Path | None,
    rules: Rules,
    as_json: bool,
    whole: bool,
    otlp_out: Path | None,
    html: Path | None,
    endpoint: str | None,
    judging: JudgeOptions | None,
) -> None:
    """Name the step that broke each run in trace files.

    PATH is a file, a folder, or - for standard input: OTLP (JSON or protobuf), a Jaeger or Tempo
    download, the console exporter's output, TRAIL or a chat log, gzipped or not.

    Exits 0 whatever it finds, and 2 on input that it cannot read.
    """
    from otel_attribution.reports.from_files import analyze_files

    spans_take_stdout = str(otlp_out) == output.STDOUT
    if spans_take_stdout and as_json:
        raise click.UsageError("--json and --otlp-out - both want standard output; name a file")
    warn = cache(output.warn)  # The reader and a report may have the same thing to say.
    with ExitStack() as stack:
        analyses = analyze_files(paths, model, warn, rules)
        if judging:
            from otel_attribution.judge.config import make_judge

            judge = make_judge(judging, model)
            # First in and so last out: the judge's summary follows the report.
            analyses = stack.enter_context(open_judge(judging, paths)).apply(judge, analyses)
        sinks: list[Sink] = []
        if not spans_take_stdout:
            sinks.append(stack.enter_context(_json_lines(warn) if as_json else _trees(whole)))
        if otlp_out:
            sinks.append(stack.enter_context(_otlp_file(otlp_out, paths)))
        if html:
            sinks.append(stack.enter_context(_html_page(html, paths, model)))
        if endpoint is not None:
            sinks.append(stack.enter_context(_endpoint(endpoint)))
        for spans, analysis in analyses:
            for sink in sinks:
                try:
                    sink(spans, analysis)
                except BrokenPipeError:
                    # `analyze --otlp-out FILE | head` should still write the whole file.
                    if sink is not sinks[0] or len(sinks) == 1:
                        raise
                    output.discard_stdout()


@contextmanager
def _trees(whole: bool) -> Iterator[Sink]:
    from otel_attribution.reports.terminal import TerminalReport

    report = TerminalReport(output.stdout_console(), whole)
    yield lambda _, analysis: report.add(analysis)
    report.finish()


@contextmanager
def _json_lines(warn: Warn) -> Iterator[Sink]:
    told: set[str] = set()

    def write(_: list[Span], analysis: Analysis) -> None:
        for warning in analysis.report.warnings:
            if len(told) < _MAX_TRACE_WARNINGS:
                told.add(warning)
                warn(warning)
        sys.stdout.write(json.dumps(analysis.report.to_dict()) + "\n")

    yield write


@contextmanager
def _otlp_file(path: Path, inputs: Iterable[Path]) -> Iterator[Sink]:
    from otel_attribution.exporters.otlp_file import with_verdicts, write_spans

    with output.open_output(path, inputs) as stream:
        yield lambda spans, analysis: write_spans(stream, with_verdicts(spans, analysis))


@contextmanager
def _html_page(path: Path, inputs: Sequence[Path], model: Path | None) -> Iterator[Sink]:
    from otel_attribution.error_graph.inference import bundle_graph
    from otel_attribution.ingest.files.source import STDIN
    from otel_attribution.reports.html.page import Page

    if str(path) == output.STDOUT:
        raise AttributionError(
            "--html cannot share standard output; name a file, such as runs.html"
        )
    # Without their folders, which say more about the author's machine than about the runs.
    names = ["standard input" if str(each) == STDIN else each.absolute().name for each in inputs]
    with output.open_output(path, inputs) as stream:
        page = Page(names)
        yield lambda _, analysis: page.add(analysis)
        stream.writelines(page.render(bundle_graph(model)))
    if page.left_out:
        output.warn(page.left_out)
    output.tell("wrote", str(path))


@contextmanager
def _endpoint(url: str) -> Iterator[Sink]:
    from otel_attribution.exporters.otlp_file import with_verdicts
    from otel_attribution.otlp.sender import OtlpSender

    with closing(OtlpSender(url)) as sender:
        yield lambda spans, analysis: sender.add(with_verdicts(spans, analysis))
        sender.flush()
    output.tell("sent", f"{plural(sender.sent_spans, 'span')} to {sender.shown_url}")
