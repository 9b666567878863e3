"""`analyze --html`: gather the analyses, and write the page once the last has come."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.cli import output
from otel_attribution.error_graph.inference import bundle_graph
from otel_attribution.ingest.files.json_stream import STDIN
from otel_attribution.reports.html import Page
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.span import Span


@contextmanager
def html_page(
    path: Path, inputs: Sequence[Path], model: Path | None
) -> Iterator[Callable[[list[Span], Analysis], None]]:
    if str(path) == output.STDOUT:
        raise AttributionError(
            "--html cannot share standard output; name a file, such as runs.html"
        )
    # Without their folders, which say more about the author's machine than about the runs.
    names = ["standard input" if str(each) == STDIN else each.absolute().name for each in inputs]
    with output.atomic_write(path, inputs) as stream:
        page = Page(names)
        yield lambda _, analysis: page.add(analysis)
        stream.writelines(page.render(bundle_graph(model)))
    if page.left_out:
        output.warn(page.left_out)
    output.tell("wrote", str(path))
