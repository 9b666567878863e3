import gzip
import json

import pytest

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files.labels import read_labels
from otel_attribution.schemas.labels import Label, LabelledError
from tests.support.trace_files import write

TRACE, SPAN = "ab" * 16, "00fbff00000000ab"
ERROR = {"span_id": SPAN, "step": 3, "category": "Délai"}
ENTRIES = [{"trace_id": TRACE, "success": False, "errors": [ERROR]}, {"trace_id": "7"}]
LINES = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in ENTRIES)
EXPECTED = {
    TRACE: Label(trace_id=TRACE, success=False, errors=[LabelledError(**ERROR)]),
    "7": Label(trace_id="7"),
}
SPELLINGS = {
    "plain": LINES,
    "BOM": LINES.encode("utf-8-sig"),
    "UTF-16": LINES.encode("utf-16"),
    "CRLF and blank lines": LINES.replace("\n", "\r\n\r\n"),
    "gzip": gzip.compress(LINES.encode()),
    "array": json.dumps(ENTRIES, indent=2),
    "upper-case ids": LINES.replace(TRACE, TRACE.upper()),
    "base64 ids": LINES.replace(SPAN, "APv/AAAAAKs="),
    "strings for numbers": LINES.replace(": 3", ': "3"').replace("false", '"false"'),
    "version with a point": LINES.replace('"7"', '"7", "version": 1.0'),
    "numbers for ids": LINES.replace('"7"', "7"),
    "blanks": LINES.replace('"7"', '"7", "errors": null, "root_cause_span_id": ""'),
    "TRAIL's location": LINES.replace("span_id", "location"),
    "repeated": LINES * 2,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_spelling_changes_nothing(tmp_path, spelling):
    assert read_labels(write(tmp_path / "labels", SPELLINGS[spelling])) == EXPECTED


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ('{"trace_id": "9", "succ', "JSON is cut off"),
        ("9,true", "not JSON"),
        ('{"success": true}', "trace_id: Field required"),
        ('{"trace_id": "9", "errors": [{"step": 1}]}', "errors.0.category"),
        ('{"trace_id": "9", "version": 2}', "label version 2.*upgrade"),
        ('{"trace_id": "7", "success": true}', "trace 7 already has another label"),
        ("[1]", "a label is not an object"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, problem):
    with pytest.raises(AttributionError, match=f"labels line 4: {problem}"):
        read_labels(write(tmp_path / "labels", f"{LINES}\n{line}"))


def test_an_empty_or_missing_file_is_named(tmp_path):
    with pytest.raises(AttributionError, match="empty: holds no labels"):
        read_labels(write(tmp_path / "empty", "\n"))
    with pytest.raises(AttributionError, match="missing: No such file"):
        read_labels(tmp_path / "missing")
