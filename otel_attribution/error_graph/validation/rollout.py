"""One counterfactual: patch an error, confirm that it is gone, replay, and see what follows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from otel_attribution.error_graph import prompts
from otel_attribution.error_graph.events import Events
from otel_attribution.error_graph.transcript import Transcript, Turn, redacted, show
from otel_attribution.error_graph.validation.recipes import PatchRecipe, recipe_for
from otel_attribution.error_graph.validation.replay import Fork, Replay
from otel_attribution.llm.chat import ChatModel, delimit
from otel_attribution.llm.replies import ask
from otel_attribution.schemas.steps import Trace
from otel_attribution.schemas.taxonomy import Taxonomy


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
        task, turns = redacted(transcript.task, transcript.turns)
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
        return {
            target: self._compare(target, transcript.place(trial.events[target]), endings)
            if replayed
            else "not_observable"
            for target in trial.targets
        }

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

    def _compare(self, category: str, at: int, endings: list[str]) -> prompts.TargetOutcome:
        question = prompts.messages(prompts.COMPARE, *endings, self._describe(category, at))
        return ask(self.judge, question, prompts.Comparison).label

    def _describe(self, category: str, at: int) -> str:
        definition = self.taxonomy.categories[category]
        return delimit("error", f"{category}, first at step {at + 1}. {definition}".strip())


def _fork(transcript: Transcript, at: int, recipe: PatchRecipe, text: str) -> Fork:
    turns = transcript.turns
    later = range(at if recipe.side == "input" else at + 1, len(turns))
    recorded = [turns[i] for i in later if turns[i].is_call and i not in transcript.containers]
    return Fork(transcript.task, [*turns[:at], _patched(turns[at], recipe, text)], recorded)


def _patched(turn: Turn, recipe: PatchRecipe, text: str) -> Turn:
    if recipe.side == "input":
        return replace(turn, input=text, output="")
    return replace(turn, output=text)
