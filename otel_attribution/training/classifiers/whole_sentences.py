"""Reading `examples/`: model-written, model-labelled sentences, one file for each language.

Each line is one example of the task and the label above it, such as `[results refused]`. They give
the variety of wording that templates lack.
"""

import random
from collections.abc import Iterator
from pathlib import Path

from otel_attribution.training.classifiers.templates import Example, arbitrary_words

EXAMPLES = Path(__file__).parent / "examples"
_COPIES = 24  # To keep their weight beside the templates.
# Long words mostly carry the topic. Each copy has this share of them swapped for others.
_SWAPPED_SHARE = 0.2
_SHORT = 4  # In words for a sentence, and in letters for a word.


def read_sentences(file: Path) -> Iterator[Example]:
    content = file.read_text(encoding="utf-8")
    others = arbitrary_words(file.stem, content)
    others += [word for word in content.split() if word.isalpha() and len(word) > _SHORT][::3]
    section: list[str] = []
    for line in content.splitlines():
        if line.startswith("[") and line.endswith("]"):
            section = line.strip("[]").split()
            continue
        task, label = section
        chooser, words = random.Random(line), line.split(" ")
        share = _SWAPPED_SHARE if len(words) > _SHORT else 0
        for _ in range(_COPIES):
            text = " ".join(
                chooser.choice(others) if len(word) > _SHORT and chooser.random() < share else word
                for word in words
            )
            yield Example(task, label, chooser.choice([text, text, text.rstrip(".。")]), file.stem)
