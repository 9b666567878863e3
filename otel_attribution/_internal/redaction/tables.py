"""Find the cells under a column's name: in CSV, in a printed table, or in an SQL insert."""

import re
from collections.abc import Callable, Iterator

from otel_attribution._internal.redaction.findings import Finding

_MAX_HEADER = 400
_SEPARATOR_BEFORE = re.compile(r"""([,|\t])[ "`\\]*+$""")
_SEPARATOR_AFTER = re.compile(r"""[ "`\\]{0,40}+([,|\t])""")
_ALIGNED_CELL = re.compile(r"[^\s\\]++(?: [^\s\\]++)*+")
_HEADER = re.compile(r"""[\w ,|\t"`\\\r-]*+""")
_LINE = re.compile(r"\n([^\n]{1,2000}+)")
_RULE = re.compile(r"[-+|:= \\\r]++")
_INSERTED = re.compile(r"""[\w ,"`\\]{0,400}+\)[\s\\]{0,40}+(?i:values)""")
_ROW = re.compile(r"[\s\\,]{0,40}+\(((?:'[^']{0,500}+'|[^'()]){1,2000}+)\)")
_SQL_CELL = re.compile(r"(?:'[^']*+'|[^,'])++")
_CONTENT = re.compile(r"""[^\s"'`\\]++""")


def find(text: str, start: int, end: int, is_secret: Callable[[str], bool]) -> Iterator[Finding]:
    """The secrets in the column whose name lies between `start` and `end`."""
    before = text[max(start - _MAX_HEADER, 0) : start]
    line = before.rpartition("\n")[2]
    if inserted := _INSERTED.match(text, end):
        cells = _inserted_cells(text, inserted.end(), before.rpartition("(")[2].count(","))
    elif separator := _SEPARATOR_BEFORE.search(before[-40:]):
        cells = _printed_cells(text, end, text[start:end], line, separator[1])
    elif (not line or line.endswith('"')) and (separator := _SEPARATOR_AFTER.match(text, end)):
        cells = _printed_cells(text, end, text[start:end], "", separator[1])
    elif (line.endswith("  ") and line.strip()) or text.startswith("  ", end):
        cells = _aligned_cells(text, end, text[start:end])
    else:
        return
    for cell in cells:
        content = _CONTENT.search(text, *cell)
        if content and is_secret(content[0]):
            yield Finding(*content.span(), spreads=True)


def _inserted_cells(text: str, at: int, column: int) -> Iterator[tuple[int, int]]:
    while row := _ROW.match(text, at):
        at = row.end()
        yield from [cell.span() for cell in _SQL_CELL.finditer(text, *row.span(1))][column:][:1]


def _printed_cells(
    text: str, at: int, name: str, before: str, separator: str
) -> Iterator[tuple[int, int]]:
    rest = _HEADER.match(text, at, at + _MAX_HEADER)
    if not rest:
        return
    column, at = before.count(separator), rest.end()
    while line := _LINE.match(text, at):
        at, cells = line.end(), line[1].split(separator)
        if _RULE.fullmatch(line[1]):
            continue
        if len(cells) != column + rest[0].count(separator) + 1:
            return
        if any(cell.strip(' "`\\\r') == name for cell in cells):  # The next table's header.
            return
        first = line.start(1) + sum(map(len, cells[:column])) + column
        yield first, first + len(cells[column])


def _aligned_cells(text: str, at: int, name: str) -> Iterator[tuple[int, int]]:
    """Columns are counted from the right, because rows may begin with a number and no heading."""
    rest = _HEADER.match(text, at, at + _MAX_HEADER)
    if not rest:
        return
    later, at = len(_ALIGNED_CELL.findall(rest[0])), rest.end()
    while line := _LINE.match(text, at):
        row_end = line.start(1) + len(line[1].partition('\\"')[0])  # It may end a JSON string.
        at, cells = line.end(), list(_ALIGNED_CELL.finditer(text, line.start(1), row_end))
        if len(cells) < max(later + 1, 2) or name in (cell[0] for cell in cells):
            return
        yield cells[-later - 1].span()
