"""A comparison for a terminal, a pull request's comment and a page. Names stay text in each."""

import re
from collections.abc import Iterator
from html import escape

from rich.console import Console
from rich.text import Text

from otel_attribution._internal.text import one_line, plural
from otel_attribution.reports.html.document import static_page
from otel_attribution.schemas.comparison import Change, Comparison, Window

_NAME_CHARACTERS = 120
_LINE_CHARACTERS = 400
_MARKDOWN_CHANGES = 20  # Of each kind. GitHub refuses a comment of over 65,536 characters.


def print_comparison(comparison: Comparison, console: Console) -> None:
    console.print(Text(_headline(comparison), "bold red" if comparison.regressed else "bold green"))
    console.print(Text(_windows(comparison), "dim"))
    for title, changes in _sections(comparison):
        console.print(Text(f"\n{title}", "bold"))
        for change in changes:
            style = "red" if change.regression else "yellow"
            line = Text.assemble("  ", (_subject(change), style), " ", _summary(change))
            console.print(line, soft_wrap=True)
            for label, value in _details(change):
                console.print(Text(f"    {label}: {value}", "dim"), soft_wrap=True)
    if comparison.notes:
        console.print()
    for note in comparison.notes:
        console.print(Text(one_line(note), "dim"))


def markdown(comparison: Comparison) -> str:
    lines = [f"### {_headline(comparison)}", "", _code(_windows(comparison))]
    for title, changes in _sections(comparison):
        lines += ["", f"#### {title}", ""]
        for change in changes[:_MARKDOWN_CHANGES]:
            lines.append(f"- **{_code(_subject(change))}** {_sentence(_summary(change))}")
            lines += [f"  - {label}: {_code(value)}" for label, value in _details(change)]
        if len(changes) > _MARKDOWN_CHANGES:
            lines.append(f"- and {len(changes) - _MARKDOWN_CHANGES} more; `--json` lists them all")
    lines += [f"\n> {_sentence(one_line(note))}" for note in comparison.notes]
    return "\n".join(lines) + "\n"


def html(comparison: Comparison) -> str:
    body = [f"<h1>{_headline(comparison)}</h1><p class=soft>{escape(_windows(comparison))}</p>"]
    for title, changes in _sections(comparison):
        body += [f"<h2>{title}</h2>", *map(_card, changes)]
    body += [f"<p class=note>{escape(one_line(note))}</p>" for note in comparison.notes]
    return static_page("otel-attribution compare", "\n".join(body), "comparison")


def _card(change: Change) -> str:
    bars = ""
    if change.interval:
        top = max(change.before, change.after) or 1
        bars = "".join(
            f'<label>{name} <meter max="{top}" value="{value}"></meter></label>'
            for name, value in (("before", change.before), ("after", change.after))
        )
    details = "".join(f"<dt>{k}</dt><dd>{escape(value)}</dd>" for k, value in _details(change))
    return (
        f'<section class="card {"failed" if change.regression else "clear"}">'
        f"<h3>{escape(_subject(change))}</h3><p>{escape(_summary(change))}</p>"
        f"{bars}<dl class=facts>{details}</dl></section>"
    )


def _headline(comparison: Comparison) -> str:
    worse = sum(change.regression for change in comparison.changes)
    others = len(comparison.changes) - worse
    found = plural(worse, "regression") if worse else "No regression found"
    return f"{found}, and {plural(others, 'other change')}" if others else found


def _windows(comparison: Comparison) -> str:
    return " against ".join(map(_window, reversed(comparison.windows)))


def _window(window: Window) -> str:
    size = plural(window.runs, "run")
    if window.conversations != window.runs:
        size += f" in {plural(window.conversations, 'conversation')}"
    return f"{one_line(window.name, _NAME_CHARACTERS)} ({size})"


def _sections(comparison: Comparison) -> Iterator[tuple[str, list[Change]]]:
    for title, wanted in (("Regressions", True), ("Other changes", False)):
        if changes := [change for change in comparison.changes if change.regression == wanted]:
            yield title, changes


def _subject(change: Change) -> str:
    return one_line(change.subject, _NAME_CHARACTERS)


def _summary(change: Change) -> str:
    return one_line(change.summary, _LINE_CHARACTERS)


def _details(change: Change) -> list[tuple[str, str]]:
    details = {"since": change.began, "advice": change.advice, "traces": " ".join(change.trace_ids)}
    return [(label, one_line(value)) for label, value in details.items() if value]


def _sentence(text: str) -> str:
    """In a summary or a note, names from spans come only after the first colon."""
    ours, colon, names = text.partition(": ")
    return ours + colon + (_code(names) if names else "")


def _code(text: str) -> str:
    """In a code span nothing is a link, a mention or a tag."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"
