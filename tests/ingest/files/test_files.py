import gzip
import io
import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_attribution._internal.errors import AttributionError
from otel_attribution.ingest.files import source
from otel_attribution.ingest.files.traces import load_traces, read_traces
from otel_attribution.otlp import spans_to_json, spans_to_proto
from tests.support.spans import agent, tool
from tests.support.trace_files import healthy_run, ids, otlp_line, read, write

SPANS = healthy_run()
REQUESTS = [spans_to_json([span]) for span in SPANS]
LINES = "".join(json.dumps(request, ensure_ascii=False) + "\n" for request in REQUESTS)
BATCHES = spans_to_json(SPANS)["resourceSpans"]
FRAMES = [spans_to_proto([span]) for span in SPANS]

LAYOUTS = {
    "one document": json.dumps({"resourceSpans": BATCHES}),
    "indented": json.dumps({"resourceSpans": BATCHES}, indent=2),
    "indented by nothing": json.dumps({"resourceSpans": BATCHES}, indent=0),
    "array": json.dumps(REQUESTS, indent=1),
    "documents with no gap": LINES.replace("\n", ""),
    "blank lines": "\n\n" + LINES.replace("\n", "\n  \n"),
    "CRLF": LINES.replace("\n", "\r\n"),
    "BOM": LINES.encode("utf-8-sig"),
    "BOM on each line": "".join("\ufeff" + line for line in LINES.splitlines(keepends=True)),
    **{name: LINES.encode(name) for name in ("utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "gzip": gzip.compress(LINES.encode("utf-16")),
    "gzip members": b"".join(gzip.compress(line.encode()) for line in LINES.splitlines(True)),
    "Tempo v1": json.dumps({"batches": BATCHES}),
    "Tempo v2": json.dumps({"trace": {"resourceSpans": BATCHES}, "metrics": {}}),
    "Jaeger v3": json.dumps({"result": {"resourceSpans": BATCHES}}),
    "old scope names": LINES.replace('"scopeSpans"', '"instrumentationLibrarySpans"'),
    "protobuf": spans_to_proto(SPANS),
    "gzipped protobuf": gzip.compress(spans_to_proto(SPANS)),
    "Collector protobuf": b"".join(len(frame).to_bytes(4, "big") + frame for frame in FRAMES),
}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "traces"


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_and_encoding_change_nothing(tmp_path, layout):
    spans, warnings = read(write(tmp_path / "no-extension", LAYOUTS[layout]))
    assert spans_to_json(spans) == spans_to_json(SPANS)
    assert warnings == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_chunk_boundaries_change_nothing(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(source, "CHUNK_BYTES", 7)
    spans, warnings = read(write(tmp_path / "traces", LAYOUTS[layout]))
    assert (spans_to_json(spans), warnings) == (spans_to_json(SPANS), [])


def test_reads_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(LAYOUTS["gzip"])))
    assert ids(read("-")[0]) == ids(SPANS)


@pytest.mark.parametrize("seed", range(5))
def test_traces_scattered_over_lines_and_files_are_joined(tmp_path, seed):
    chance = random.Random(seed)
    runs = [healthy_run() for _ in range(6)]
    spans = chance.sample([span for run in runs for span in run], k=24)
    for part in range(3):
        lines = (otlp_line(spans[n : n + 2]) for n in range(8 * part, 8 * part + 8, 2))
        write(tmp_path / f"day{part}" / "traces.jsonl", "".join(lines))
    groups = list(read_traces([tmp_path], pytest.fail))
    assert sorted(sorted(ids(group.spans)) for group in groups) == list(map(ids, runs))
    assert [group.trace_id for group in groups] == list(dict.fromkeys(s.trace_id for s in spans))


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(st.integers(1, len(LINES.splitlines()[-1].encode()) - 1))
def test_a_last_line_cut_anywhere_costs_only_that_line(scratch, lost):
    spans, warnings = read(write(scratch, LINES.encode()[: -1 - lost]))
    assert ids(spans) == ids(SPANS[:3])
    (warning,) = warnings
    assert warning.startswith(f"{scratch} line 4: JSON is cut off")


def test_a_cut_line_is_reported_on_the_trace_that_it_names(tmp_path):
    path = write(tmp_path / "t", otlp_line(healthy_run()) + LINES[:-30])
    other, cut = read_traces([path], lambda _: None)
    assert other.warnings == []
    assert cut.warnings == [f"{path} line 5: JSON is cut off; the rest was read"]


@pytest.mark.parametrize("separator", ["\n", ""])
@pytest.mark.parametrize("kept", [19, 100])
def test_lines_appended_after_a_cut_one_are_read(tmp_path, kept, separator):
    spans, warnings = read(write(tmp_path / "t", LINES[:kept] + separator + LINES))
    assert ids(spans) == ids(SPANS)
    assert ["line 1: JSON is cut off" in warning for warning in warnings] == [True]


@pytest.mark.parametrize("layout", ["gzip members", "Collector protobuf", "array"])
def test_other_cut_off_files_give_what_they_hold(tmp_path, layout):
    spans, warnings = read(write(tmp_path / "t", LAYOUTS[layout][:-40]))
    assert ids(spans) == ids(SPANS[:3])
    assert "cut off" in warnings[0]


@pytest.mark.parametrize("layout", ["protobuf", "Collector protobuf"])
def test_protobuf_reading_stops_at_damage(tmp_path, layout):
    spans, warnings = read(write(tmp_path / "t", LAYOUTS[layout] + bytes(10_000)))
    assert (ids(spans), len(warnings)) == (ids(SPANS), 1)


def test_a_byte_that_is_not_utf8_costs_only_its_character(tmp_path):
    spans, _ = read(write(tmp_path / "t", LINES.replace("lookup", "café").encode("latin-1")))
    expected, _ = read(write(tmp_path / "u", LINES.replace("lookup", "caf\ufffd").encode()))
    assert ids(spans) == ids(SPANS)
    assert spans_to_json(spans) == spans_to_json(expected) != spans_to_json(SPANS)


def test_a_semicolon_in_a_name_or_a_value_does_not_shorten_a_message(tmp_path):
    notes = write(tmp_path / "notes; old.txt", "None yet.")
    good = write(tmp_path / "t", otlp_line(SPANS).replace(SPANS[2].span_id, "a; b"))
    assert read(tmp_path)[1] == [
        f"skipped {notes} line 1: not JSON",
        f"{good} line 1: spanId 'a; b' is not 8 bytes of hex or base64; the rest was read",
    ]
    with pytest.raises(AttributionError, match=r"old\.txt line 1: not JSON; give a whole trace"):
        read(notes)


def test_a_duplicate_span_is_kept_once_and_placed(tmp_path):
    path = write(tmp_path / "t", LINES + otlp_line(SPANS[1:3]))
    warnings = []
    (group,) = read_traces([path], warnings.append)
    assert ids(group.spans) == ids(SPANS)
    expected = f"{path} line 5: duplicate span {SPANS[1].span_id} and 1 more"
    assert warnings == group.warnings == [f"{expected}; the first copy was kept"]


def test_a_file_named_twice_is_read_once(tmp_path):
    path = write(tmp_path / "t", LINES)
    assert read(path, tmp_path, path)[1] == []


@pytest.mark.parametrize("fault", ["orphan", "cycle"])
def test_a_broken_parent_link_is_placed_and_the_rest_analysed(tmp_path, fault):
    top = agent("support")
    stray = tool(top, "stray")
    stray.parent_id = stray.span_id if fault == "cycle" else "f" * 16
    path = write(tmp_path / "t", otlp_line([top, tool(top, "lookup")]) + otlp_line([stray]))
    (trace,) = load_traces([path], lambda _: None)
    assert any(w.startswith(f"{path} line 2: span {stray.span_id}") for w in trace.warnings)
    assert "lookup" in [step.operator for run in trace.runs for step in run.steps]


def test_a_bad_span_is_reported_on_its_trace(tmp_path):
    path = write(tmp_path / "t", otlp_line(SPANS).replace(f'"{SPANS[2].span_id}"', '""'))
    (group,) = read_traces([path], lambda _: None)
    assert len(group.spans) == 3
    assert group.warnings == [f"{path} line 1: span has no spanId; the rest was read"]


def test_many_problems_give_few_warnings(tmp_path):
    spans, warnings = read(write(tmp_path / "t", '{"resourceLogs": []}\n' * 500 + LINES))
    assert (len(spans), len(warnings)) == (4, 11)
    assert "490 more" in warnings[-1]


NOT_TRACES = {
    "labels.jsonl": ('{"trace_id": "a", "success": true}', "a labels file"),
    "expected.json": ('{"answer": 42}', "not a known trace format"),
    "notes.md": ("# Notes\nNone yet.", "not JSON"),
    "logs.json": ('{"resourceLogs": [{}]}', "OTLP logs export"),
    "metrics.json": ('{"resourceMetrics": [{}]}', "OTLP metrics export"),
    "picture.png": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "neither JSON nor OTLP protobuf"),
    "traces.zst": (b"\x28\xb5\x2f\xfd\0\0", "zstd"),
    "empty.jsonl": ("", "holds no spans"),
    "deep.json": ("[" * 200_000, "nested beyond the limit"),
}


@pytest.mark.parametrize("name", NOT_TRACES)
def test_a_file_that_is_not_traces_is_an_error_by_name_and_a_warning_in_a_folder(tmp_path, name):
    content, problem = NOT_TRACES[name]
    good, bad = write(tmp_path / "good.jsonl", LINES), write(tmp_path / name, content)
    with pytest.raises(AttributionError, match=f"{name}.*{problem}.*; "):
        read(good, bad)
    spans, (warning,) = read(tmp_path)
    assert ids(spans) == ids(SPANS)
    assert warning.startswith(f"skipped {bad}")


def test_hidden_files_in_a_folder_are_passed_over(tmp_path):
    write(tmp_path / ".git" / "traces.jsonl", LINES)
    write(tmp_path / ".draft", LINES)
    with pytest.raises(AttributionError, match="no spans in"):
        read(tmp_path)


def test_a_missing_path_is_an_error(tmp_path):
    with pytest.raises(AttributionError, match="typo: no such file or folder"):
        read(tmp_path / "typo")


@pytest.mark.parametrize("layout", ["one document", "indented", "protobuf"])
def test_a_document_over_the_size_limit_is_refused(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(source, "CHUNK_BYTES", 100)
    monkeypatch.setattr(source, "MAX_DOCUMENT_BYTES", 1000)
    with pytest.raises(AttributionError, match="over the limit"):
        read(write(tmp_path / "t", LAYOUTS[layout]))


def test_the_size_limit_is_on_a_line_and_not_on_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "CHUNK_BYTES", 100)
    monkeypatch.setattr(source, "MAX_DOCUMENT_BYTES", len(LINES) // 2)
    assert len(read(write(tmp_path / "t", LINES))[0]) == 4


def test_an_attribute_may_nest_to_the_limit_and_no_further(tmp_path):
    def file_nesting(depth):
        value = "core"
        for _ in range(depth):
            value = {"in": value}
        return write(tmp_path / "t", otlp_line([agent("a", attributes={"deep": value})]))

    assert len(read(file_nesting(100))[0]) == 1
    with pytest.raises(AttributionError, match="limit of 100"):
        read(file_nesting(101))


@pytest.mark.parametrize("layout", ["indented", "utf-16", "gzip", "protobuf", "Collector protobuf"])
def test_corrupt_bytes_never_raise_anything_but_an_attribution_error(tmp_path, layout):
    chance = random.Random(layout)
    original = write(tmp_path / "t", LAYOUTS[layout]).read_bytes()
    survivors = 0
    for _ in range(60):
        data = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            survivors += len(read(write(tmp_path / "t", bytes(data)))[0])
        except AttributionError as error:
            assert str(tmp_path) in str(error)  # noqa: PT017
    assert survivors < 60 * len(SPANS)
