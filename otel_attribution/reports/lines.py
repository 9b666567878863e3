"""Lines of styled text: wrapped beside a label, and printed in any terminal."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.text import Text


def labelled(console: Console, label: str, body: Text, repeat: bool = False) -> Iterator[Text]:
    """`body` wrapped beside `label`, which is drawn on the first line or on each."""
    for index, line in enumerate(body.wrap(console, max(console.width - len(label), 10))):
        line.rstrip()
        yield Text.assemble((label if repeat or not index else " " * len(label), "dim"), line)


def print_lines(console: Console, lines: Iterable[Text], to_ascii: dict[int, int]) -> None:
    text, is_ascii = Text("\n").join(lines), console.options.ascii_only
    if is_ascii:
        text.plain = text.plain.translate(to_ascii).encode("ascii", "replace").decode()
    console.print(text, no_wrap=True, overflow="crop" if is_ascii else "ellipsis")
