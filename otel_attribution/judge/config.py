"""How to judge: the strategy, the guiding edges and the size of a prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from otel_attribution._internal.errors import AttributionError
from otel_attribution.error_graph.inference import bundle_graph, inference_edges, load_graph
from otel_attribution.ingest.files.taxonomy import load_taxonomy
from otel_attribution.judge.options import JudgeOptions
from otel_attribution.judge.redacted_run import system_prompts
from otel_attribution.llm.chat import estimate_tokens
from otel_attribution.schemas.graph import Edge, ErrorGraph
from otel_attribution.schemas.report import Analysis
from otel_attribution.schemas.steps import Run
from otel_attribution.schemas.taxonomy import BUILT_IN, Taxonomy
from otel_attribution.scoring.parsed_run import is_call

DISTILLED_TOKENS = 3800
# Added for the agents' own system prompts, which hold the rules that they may have broken.
INSTRUCTION_TOKENS = 2000
# Added for tool results. Prose survives a cut; a record that a step may have misread does not.
RESULT_TOKENS = 4000
FULL_LOG_TOKENS = 100_000


@dataclass(frozen=True, slots=True)
class Judge:
    """How to judge. It holds no model and no state, so threads may share it."""

    name: str
    strategy: str = "edge"
    guidance: str = "two-stage"  # Or "static" or "none": how `edges` are used.
    edges: Sequence[Edge] = ()  # Heaviest first, in the taxonomy's spelling.
    taxonomy: Taxonomy = field(default_factory=load_taxonomy)
    distill: bool = True
    max_tokens: int | None = None  # For one prompt.
    every_run: bool = False

    def wants(self, analysis: Analysis) -> bool:
        return any(self.every_run or run.anomalous for run in analysis.report.runs)

    def budget(self, run: Run) -> int:
        if self.max_tokens or not self.distill:
            return self.max_tokens or FULL_LOG_TOKENS
        instructions = sum(map(estimate_tokens, system_prompts(run.steps)))
        results = sum(estimate_tokens(step.output or "") for step in run.steps if is_call(step))
        extra = min(instructions, INSTRUCTION_TOKENS) + min(results, RESULT_TOKENS)
        return DISTILLED_TOKENS + extra


def edges_in(graph: ErrorGraph, taxonomy: Taxonomy) -> list[Edge]:
    """The inference edges whose ends are both categories of `taxonomy`, in its spelling."""
    return [
        edge.model_copy(update={"source": source, "target": target})
        for edge in inference_edges(graph)
        if (source := taxonomy.find(edge.source)) and (target := taxonomy.find(edge.target))
    ]


def make_judge(
    options: JudgeOptions, bundle: Path | None, taxonomy: Taxonomy | None = None
) -> Judge:
    graph = load_graph(options.graph) if options.graph else bundle_graph(bundle)
    usual = graph.taxonomy if options.graph and graph.taxonomy in BUILT_IN else "trail"
    taxonomy = taxonomy or load_taxonomy(options.taxonomy or usual)
    ends = (end for edge in graph.edges for end in (edge.source, edge.target))
    if options.graph and (unknown := next((end for end in ends if not taxonomy.find(end)), None)):
        raise AttributionError(
            f"{options.graph}: {unknown!r} is not in the {taxonomy.name} taxonomy; "
            "give the graph's own with --taxonomy"
        )
    return Judge(
        options.judge,
        options.strategy,
        options.guidance or ("two-stage" if options.strategy == "edge" else "none"),
        edges_in(graph, taxonomy),
        taxonomy,
        distill=not options.no_distill,
        max_tokens=options.max_prompt_tokens,
        every_run=options.judge_all,
    )
