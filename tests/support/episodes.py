"""Episodes for tests: built from spans, or written down directly."""

from functools import cache

from click.testing import CliRunner

from otel_attribution.analysis import Analyzer
from otel_attribution.cli.main import main
from otel_attribution.episodes.building import build_episodes
from otel_attribution.schemas.episode import Episode
from tests.support.spans import trace_of

analyzer = cache(Analyzer)


def analysis_of(spans):
    return analyzer().analyze([trace_of(spans)])[0]


def episodes_of(spans, include_text=True):
    vae = analyzer().bundle.extractor.vae
    return build_episodes(analysis_of(spans), vae, include_text=include_text)


def episode(episode_id, signal="repeat", task=None, summary=None, embeddings=None, **state):
    """An episode whose one piece of evidence, and whose failure mode, is named `signal`."""
    clue = {"step": 1, "signal": signal, "strength": 1, "category": signal, "reason": signal}
    return Episode(
        episode_id=str(episode_id),
        task={"input": task},
        system_state=state,
        execution_trace=[{"step": 1, "action": "lookup", "kind": "tool", "agent": "desk"}],
        evaluation={"success": False},
        failure_annotation={
            "primary_failure_mode": signal,
            "suspected_cause": "tool",
            "human_interpretable_summary": summary or f"saw {signal}",
            "root_cause_step": 1,
            "evidence": [clue],
        },
        embedding_fields=embeddings or {},
    )


def lines(episodes):
    return "".join(each.to_line() for each in episodes)


def run_command(*arguments, **options):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, **options)
