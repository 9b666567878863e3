"""`graph show`: a graph as a table, Mermaid or a picture."""

from io import TextIOWrapper
from pathlib import Path

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution.cli import output
from otel_attribution.cli.options import PATH

_FORMATS = {".svg": "svg", ".mmd": "mermaid", ".mermaid": "mermaid", ".txt": "table"}


@click.command("show")
@click.argument("file", metavar="[GRAPH]", required=False, type=PATH)
@click.option(
    "--format",
    "style",
    type=click.Choice(["table", "mermaid", "svg"], case_sensitive=False),
    help="By default, what the name of --out says, else table.",
)
@click.option("--out", type=PATH, metavar="FILE", help="Write to a file, such as graph.svg.")
def command(file: Path | None, style: str | None, out: Path | None) -> None:
    """Show a graph with its repair order. Without GRAPH, show the bundled one."""
    from otel_attribution.error_graph.inference import load_graph
    from otel_attribution.reports.graph_svg import graph_svg
    from otel_attribution.reports.graph_text import graph_mermaid, graph_table

    style = style or (_FORMATS.get(out.suffix.lower()) if out and out.suffix else "table")
    if style is None:
        raise AttributionError(f"cannot tell a format from {out}; name it .svg, or pass --format")
    graph = load_graph(file)
    with output.open_output(out or Path(output.STDOUT), [file] if file else []) as stream:
        if isinstance(stream, TextIOWrapper):
            # Redirected output has the system's encoding, and SVG and Mermaid are read as UTF-8.
            stream.reconfigure(encoding=None if style == "table" else "utf-8", errors="replace")
        if style == "table":
            console = output.stdout_console()
            console.file = stream
            for part in graph_table(graph, console.width):
                console.print(part)
        else:
            stream.write(graph_svg(graph) if style == "svg" else graph_mermaid(graph))
