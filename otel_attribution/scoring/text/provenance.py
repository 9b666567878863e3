"""Where words first appear in a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from otel_attribution.scoring.text.encoders import EDGE_WORDS
from otel_attribution.scoring.text.word_search import WordSearch
from otel_attribution.scoring.text.words import edge_words


@dataclass(slots=True)
class StepText:
    """Prompts and results are kept spaced, since they are long and few of their words matter."""

    given: list[bytes]  # The texts that reach a model call, and that no earlier step held.
    heard: bytes  # Of those, the one from a user.
    reply: list[str]  # The words of an output that is no tool's result, in order.
    said: set[str]  # The same, as a set.
    arguments: set[str]  # Words of the arguments that a model call chose, or that a tool got.
    result: bytes
    # Every text before this step was recorded whole, so a fresh word truly has no source.
    checkable: bool

    @property
    def words(self) -> list[str]:
        """The reply, or those words of the result that are embedded."""
        return edge_words(self.result, EDGE_WORDS) if self.result else self.reply


@dataclass(slots=True)
class WordProvenance:
    fresh: list[set[str]]  # By step, the words that it chose and that no earlier text held.
    origins: dict[str, int]  # By word, the step where it first appeared, if not in a prompt.


def word_provenance(words: set[str], texts: Sequence[StepText]) -> WordProvenance:
    """The provenance of these words alone. The fewer they are, the less it costs."""
    unseen = words.copy()
    provenance = WordProvenance([], {})
    found = WordSearch(unseen).find(each for text in texts for each in (*text.given, text.result))
    for index, text in enumerate(texts):
        for _ in text.given:
            if unseen:
                unseen -= next(found)
        fresh = (unseen & text.said) | (unseen & text.arguments)
        provenance.fresh.append(fresh)
        if unseen and (new := fresh | (unseen & next(found))):
            unseen -= new
            provenance.origins.update(dict.fromkeys(new, index))
    return provenance
