"""What a tool's name says about its effects. Within a run, ask `ParsedRun.effect`."""

from otel_attribution.classifiers.tools import ToolKind, classify_tool


def is_write(tool: str) -> bool:
    """Whether a tool's name says that it changes something."""
    return classify_tool(tool).kind is ToolKind.WRITE
