"""One counterfactual: patch an error, confirm that it is gone, replay, and see what follows."""

import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from otel_attribution.error_graph import prompts
from otel_attribution.error_graph.events import Events
from otel_attribution.error_graph.transcript import Transcript, Turn, redacted, show
from otel_attribution.error_graph.validation.replay import Fork, Replay
from otel_attribution.llm.chat import ChatModel, delimit
from otel_attribution.llm.replies import ask
from otel_attribution.schemas.steps import Trace
from otel_attribution.schemas.taxonomy import Taxonomy

Side = Literal["input", "output"]


class PatchRecipe(NamedTuple):
    side: Side  # Which text of the step is rewritten.
    repair: str
    forbidden: str
    postcheck: str


_GENERAL = PatchRecipe(
    "output",
    repair="Rewrite the text so that it no longer fits the error's definition.",
    forbidden="New facts, the task's answer, or a change to anything else.",
    postcheck="The text does not fit the definition, and still serves the same purpose.",
)


def recipe_for(category: str, taxonomy: Taxonomy) -> PatchRecipe:
    """Its own, else that of its nearest TRAIL category, else one that goes by its definition."""
    recipes = _recipes()
    return recipes.get(category) or recipes.get(taxonomy.trail.get(category, "")) or _GENERAL


@cache
def _recipes() -> dict[str, PatchRecipe]:
    text = (Path(__file__).parent / "recipes.toml").read_text(encoding="utf-8")
    return {category: PatchRecipe(**fields) for category, fields in tomllib.loads(text).items()}


@dataclass(frozen=True, slots=True)
class Trial:
    """One patch and one replay serve all the edges that leave `source`."""

    trace: Trace
    events: Events
    source: str
    targets: Sequence[str]


@dataclass(frozen=True, slots=True)
class Rollout:
    taxonomy: Taxonomy
    judge: ChatModel  # Writes the patch, and is Judge A and Judge B.
    replay: Replay

    def run(self, trial: Trial) -> dict[str, prompts.TargetOutcome]:
        """What became of each target; nothing if the patch was not confirmed."""
        transcript = Transcript(trial.trace)
        at = transcript.place(trial.events[trial.source])
        task, turns = redacted(transcript.task, transcript.turns, transcript.secrets)
        recipe = recipe_for(trial.source, self.taxonomy)
        if at in transcript.containers:
            # Its output is its children's work, which the replay is about to do again.
            recipe = recipe._replace(side="input")
        text = self._patch(trial.source, recipe, task, turns[: at + 1])
        if text is None:
            return {}
        replayed = self.replay(_fork(transcript, at, recipe, text))
        # After an input is patched its step runs again, so the step is part of both endings.
        first = at if recipe.side == "input" else at + 1
        patched = _patched(turns[at], recipe, text)
        endings = [
            delimit("task", task),
            show("repaired_step", [patched], at),
            show("original_ending", turns[first:], first),
            show("replayed_ending", replayed, first),
        ]
        if not replayed:
            return dict.fromkeys(trial.targets, "not_observable")
        outcomes = {}
        for target in trial.targets:
            error = self._describe(target, transcript.place(trial.events[target]))
            question = prompts.messages(prompts.COMPARE, *endings, error)
            outcomes[target] = ask(self.judge, question, prompts.Comparison).label
        return outcomes

    def _patch(
        self, category: str, recipe: PatchRecipe, task: str, turns: list[Turn]
    ) -> str | None:
        original = turns[-1].input if recipe.side == "input" else turns[-1].output
        blocks = [
            delimit("task", task),
            show("run", turns),
            self._describe(category, len(turns) - 1),
            f"Repair: {recipe.repair}",
            f"Forbidden: {recipe.forbidden}",
            f"Postcheck: {recipe.postcheck}",
            delimit(f"original_{recipe.side}", original or "(nothing was recorded)"),
        ]
        text = ask(self.judge, prompts.messages(prompts.PATCH, *blocks), prompts.Patch).patched
        if text == original.strip():
            return None
        blocks.append(delimit(f"patched_{recipe.side}", text))
        question = prompts.messages(prompts.CONFIRM[recipe.side], *blocks)
        return text if ask(self.judge, question, prompts.Confirmation).resolved else None

    def _describe(self, category: str, at: int) -> str:
        definition = self.taxonomy.categories[category]
        return delimit("error", f"{category}, first at step {at + 1}. {definition}".strip())


def _fork(transcript: Transcript, at: int, recipe: PatchRecipe, text: str) -> Fork:
    turns = transcript.turns
    later = range(at if recipe.side == "input" else at + 1, len(turns))
    recorded = [turns[i] for i in later if turns[i].is_call and i not in transcript.containers]
    before = [*turns[:at], _patched(turns[at], recipe, text)]
    return Fork(transcript.task, before, recorded, turns, transcript.secrets)


def _patched(turn: Turn, recipe: PatchRecipe, text: str) -> Turn:
    if recipe.side == "input":
        return replace(turn, input=text, output="")
    return replace(turn, output=text)
