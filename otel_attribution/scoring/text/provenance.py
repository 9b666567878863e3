"""Where words first appear in a run."""

from collections.abc import Sequence
from dataclasses import dataclass

from otel_attribution._internal.caching import cached_property
from otel_attribution.scoring.text.encoders import EDGE_WORDS
from otel_attribution.scoring.text.word_search import WordSearch
from otel_attribution.scoring.text.words import edge_words, edge_words_of_long, spaced


@dataclass
class StepText:
    """Prompts and results are long and seldom searched, so each is spaced only when first asked."""

    given: list[str]  # The texts that reach a model call, and that no earlier step held.
    heard: bool  # Whether one of those is from a user.
    reply: list[str]  # The words of an output that is no tool's result, in order.
    said: set[str]  # The same, as a set.
    arguments: set[str]  # Words of the arguments that a model call chose, or that a tool got.
    output: str  # A tool's result.
    # Every text before this step was recorded whole, so a fresh word truly has no source.
    checkable: bool

    @cached_property
    def prompt(self) -> bytes:
        return b" ".join(map(spaced, self.given))

    @cached_property
    def result(self) -> bytes:
        return spaced(self.output)

    @cached_property
    def words(self) -> list[str]:
        """The reply, or those words of the result that are embedded."""
        if not self.output:
            return self.reply
        if not self.checkable and (words := edge_words_of_long(self.output, EDGE_WORDS)):
            return words
        return edge_words(self.result, EDGE_WORDS)


@dataclass(slots=True)
class WordProvenance:
    fresh: list[set[str]]  # By step, the words that it chose and that no earlier text held.
    origins: dict[str, int]  # By word, the step where it first appeared, if not in a prompt.


def word_provenance(words: set[str], texts: Sequence[StepText]) -> WordProvenance:
    """The provenance of these words alone. The fewer they are, the less it costs."""
    unseen = words.copy()
    provenance = WordProvenance([], {})
    found = WordSearch(unseen).find(each for text in texts for each in (text.prompt, text.result))
    for index, text in enumerate(texts):
        if unseen:
            unseen -= next(found)
        fresh = (unseen & text.said) | (unseen & text.arguments)
        provenance.fresh.append(fresh)
        if unseen and (new := fresh | (unseen & next(found))):
            unseen -= new
            provenance.origins.update(dict.fromkeys(new, index))
    return provenance
