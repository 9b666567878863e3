"""Stored graphs, the repair order and `graph show`."""

from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from otel_attribution.cli.main import main
from otel_attribution.error_graph.inference import chain_links, load_graph
from otel_attribution.error_graph.repair import repair_order
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.reports.graph_svg import graph_svg
from otel_attribution.reports.graph_text import NOTHING_TO_DRAW, graph_mermaid
from otel_attribution.schemas.graph import ErrorGraph
from otel_attribution.training import default_graph
from tests.error_graph import world
from tests.support.planted import edge, pairs
from tests.support.trace_files import write

FORMAT_1 = Path(__file__).parent / "data" / "graph-format-1.json"
SVG = {"": "http://www.w3.org/2000/svg"}


def test_a_graph_in_format_1_keeps_opening_and_meaning_the_same(graph):
    lines = [" ".join(line.split()) for line in graph("show", FORMAT_1).stdout.splitlines()]
    row = "Step Repetition Premature Termination 0.90 0.40 0.60 0.97 0.00 0.50 (0.30-0.70, n=20)"
    assert f"{row} validated*" in lines
    assert lines[-2:] == [
        "1. Step Repetition causes Premature Termination (validated)",
        "2. Task Derailment tends to precede Premature Termination (observed)",
    ]


@pytest.mark.parametrize("stored_leaves", [True, False])
def test_an_edge_carried_into_trails_categories_is_only_observed(stored_leaves):
    stored = load_graph(FORMAT_1)
    stored.trail = stored.trail if stored_leaves else {}
    links = chain_links(stored)["Task Orchestration"]
    assert [(link.source, link.basis) for link in links] == [
        ("Resource Abuse", "observed"),
        ("Goal Deviation", "observed"),
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is not one JSON document; `graph build` writes a graph file"),
        ({"trace_id": "7"}, "edges: Field required"),
        ({"version": 2, "edges": []}, "version 2 is newer than 1; upgrade"),
        ({"edges": [edge("A", "B").model_dump()] * 2}, "an edge is listed twice"),
        ({"edges": [edge("A", "B").model_dump() | {"score": float("nan")}]}, "edges.0.score"),
    ],
)
def test_a_bad_graph_file_is_explained(graph, content, message):
    result = graph("show", write(Path("bad.json"), content))
    assert (result.exit_code, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr


def test_the_bundled_graph_is_credited_and_only_observed(graph):
    bundled, shown = load_graph(), graph("show").stdout
    assert {found.validated for found in bundled.edges} == {None}
    assert bundled.categories.keys() <= load_taxonomy().categories.keys()
    assert chain_links(bundled)
    assert all(name in shown for name in ("Who&When", "AgentRx", "AgentDojo", "not validated"))


def test_the_bundled_graphs_builder_carries_labels_into_trails_categories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = dict(
        zip(world.CAUSAL, ("Invalid Invocation", "Invention of New Information"), strict=True)
    )
    _, labels = world.write_runs()
    for label in labels:
        known = [error for error in label["errors"] if error["category"] in names]
        label["errors"] = [error | {"category": names[error["category"]]} for error in known]
        label["success"] = not known
    Path("runs.jsonl").rename("desk.otlp.jsonl")
    world.write_lines("desk.labels.jsonl", labels)
    assert world.CAUSAL in pairs(default_graph.build(tmp_path).edges)


def test_causes_are_repaired_before_symptoms_and_common_ones_first():
    edges = [edge("Middle", "End", 0.9), edge("Rare", "Middle"), edge("Common", "Middle")]
    counts = {"Rare": 5, "Common": 50, "Middle": 500}
    order = repair_order(ErrorGraph(edges=edges, categories=counts))
    assert [repair.category for repair in order] == ["Common", "Rare", "Middle"]


def test_mermaid_tells_validated_edges_from_observed_ones(graph):
    assert graph("show", FORMAT_1, "--format", "mermaid").stdout.splitlines()[2:] == [
        '    n0["(1) Step Repetition"]',
        '    n1["Premature Termination"]',
        '    n2["(2) Task Derailment"]',
        '    n0 ==>|"validated 0.50"| n1',
        '    n2 -.->|"observed 0.50"| n1',
    ]


def test_the_files_name_chooses_the_format(graph):
    for name, start in (("g.svg", "<svg"), ("g.mmd", "flowchart"), ("g.txt", "2 edges")):
        graph("show", FORMAT_1, "--out", name)
        assert Path(name).read_text(encoding="utf-8").startswith(start)
    assert "name it .svg" in graph("show", "--out", "g.png").stderr


def test_the_picture_of_a_graph_with_a_cycle_has_every_edge_and_no_overlap():
    ends = ["AB", "BC", "CA", "AD", "CD", "XY"]
    picture = ElementTree.fromstring(graph_svg(ErrorGraph(edges=[edge(*pair) for pair in ends])))
    hints = {title.text for title in picture.findall("path/title", SVG)}
    assert hints == {f"{source} → {target}: observed 0.60" for source, target in ends}
    boxes = [
        [float(box.get(name)) for name in ("x", "y", "width", "height")]
        for box in picture.findall("g/rect", SVG)
    ]
    assert len(boxes) == 6
    for x, y, width, height in boxes:
        assert 0 < x < float(picture.get("width")) - width
        assert 0 < y < float(picture.get("height")) - height
    for (x, y, width, height), (other_x, other_y, *_) in combinations(boxes, 2):
        assert abs(x - other_x) > width or abs(y - other_y) > height


def test_a_categorys_name_stays_text_in_every_format(graph):
    name = '"]<b>[red]&\x1b`'
    odd = ErrorGraph(edges=[edge(name, "B")])
    assert "b" not in {
        node.tag.rpartition("}")[2] for node in ElementTree.fromstring(graph_svg(odd)).iter()
    }
    assert '["(1) #34;#93;#60;b#62;#91;red#93;#38;#92;x1b#96;"]' in graph_mermaid(odd)
    assert '"]<b>[red]&\\x1b`' in graph("show", write(Path("g.json"), odd.model_dump())).stdout


@pytest.mark.parametrize(("style", "name"), [("table", "??"), ("svg", "超时"), ("mermaid", "超时")])
def test_output_in_another_encoding_does_not_crash(tmp_path, style, name):
    text = ErrorGraph(edges=[edge("超时", "B")]).to_json()
    words = ["graph", "show", str(write(tmp_path / "g.json", text)), "--format", style]
    assert text.isascii()
    assert name.encode() in CliRunner(charset="cp1252").invoke(main, words).stdout_bytes


def test_an_empty_graph_says_so():
    empty = ErrorGraph(edges=[])
    assert NOTHING_TO_DRAW in graph_mermaid(empty)
    assert NOTHING_TO_DRAW in "".join(ElementTree.fromstring(graph_svg(empty)).itertext())
