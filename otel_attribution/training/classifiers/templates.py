"""Reading `sentences/`: model-written, model-labelled templates, one file for each language.

    [verbs]                 action: base/participle/past, ...   fills {do}, {done} and {did}
    [slots]                 name: this|that                     fills {name}
    [replies claim 30]      the task, the label, and the weight of each line
    [tools end 30 transfer] the same, with the action of the lines that use none of the verbs

`{a|b}` is a choice. Choices nest, and one that is a slot's name is filled in turn.

So that the network learns a sentence's frame and not its topic or length, most nouns are swapped
for arbitrary words, and many sentences get a run of such words, joined by the slot `filler`.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from otel_attribution.scoring.text.encoders import TABLE_FILE

SENTENCES = Path(__file__).parent / "sentences"
# Few passes over many sentences learn the frames; many passes over few learn the random words.
_DRAWS, _LEAST_COUNT = 3, 40
_FORMS = ("do", "done", "did")
_OTHER_NOUNS = ["{word}", "{word}", "{word} {word}"]
_UNORDERED = {"replies": ("other", 0.4), "results": ("ordinary", 0.25), "messages": ("other", 0.05)}
_MARKUP = re.compile(r"\[.*|\{\w+\}|^\w+:", re.MULTILINE)
_LARGE_SCRIPTS = {
    "zh": range(0x4E00, 0x9FA0),
    "ja": range(0x4E00, 0x9FA0),
    "ko": range(0xAC00, 0xD7A4),
}
_INNERMOST = re.compile(r"\{([^{}]*)\}")
_ACTION_MARK = re.compile(r"\0(\w+)\0")


@dataclass(frozen=True, slots=True)
class Example:
    task: str
    label: str
    text: str
    source: str  # A language or an app.
    action: str | None = None
    # The one label that a weak example speaks for or against; None if it speaks of all.
    only: str | None = None


def read_templates(file: Path) -> Iterator[Example]:
    content = file.read_text(encoding="utf-8")
    slots: dict[str, list[str]] = {form: [] for form in _FORMS}
    slots["word"] = arbitrary_words(file.stem, content)
    section: list[str] = []
    for line in content.splitlines():
        name, _, rest = line.partition(": ")
        if line.startswith("["):
            section = line.strip("[]").split()
        elif section == ["verbs"]:
            for verb in rest.split(", "):
                forms = verb.split("/")
                for form, word in zip(_FORMS, forms + forms[-1:] * 2, strict=False):
                    slots[form].append(f"\0{name}\0{word}")
        elif section == ["slots"]:
            slots[name] = ["{" + rest + "}", *(_OTHER_NOUNS if name == "noun" else [])]
        else:
            task, label, count, *named = section
            # A claim or a write without one of the verbs names no action, and may be about any.
            default = named[0] if named else "other" if label in ("claim", "write") else None
            # A seed for each line, so that editing one leaves the other lines' sentences alone.
            chooser = random.Random(line)
            for _ in range(_DRAWS * max(int(count), _LEAST_COUNT)):
                text = _draw(task, line, slots, chooser)
                action = mark[1] if (mark := _ACTION_MARK.search(text)) else default
                yield Example(task, label, _ACTION_MARK.sub("", text), file.stem, action)
    # The templates' own words in no order, so that no label is learned from one word alone.
    chooser = random.Random(file.stem)
    own = re.findall(r"[\u3040-\u9fff]{1,2}|[^\s{}|/.:,]+|,", _MARKUP.sub("", content))
    own = [word for word in own if word not in slots]
    slots["word"] = own + chooser.choices(slots["word"], k=len(own) // 2)
    for task, (label, share) in _UNORDERED.items():
        for _ in range(int(_DRAWS * len(own) * share)):
            yield Example(
                task, label, _phrase(slots, chooser, 16) + chooser.choice(". "), file.stem
            )


def _draw(task: str, line: str, slots: dict[str, list[str]], chooser: random.Random) -> str:
    text = _fill(line, slots, chooser)
    if task == "tools" or chooser.random() < 0.6:
        return text
    body = text.rstrip(".!?。।")
    return f"{body} {_phrase(slots, chooser, 8 if task == 'replies' else 3)}{text[len(body) :]}"


def _phrase(slots: dict[str, list[str]], chooser: random.Random, longest: int) -> str:
    return _fill(" ".join(["{{filler} |}{word}"] * chooser.randint(1, longest)), slots, chooser)


def arbitrary_words(language: str, content: str) -> list[str]:
    """Words that no template uses: real ones in English, and made-up ones in other languages."""
    content = content.lower()
    if language == "en":
        with np.load(TABLE_FILE) as stored:
            tokens = stored["tokens"].tobytes().decode().split("\n")
        words = [token for token in tokens if token.isascii() and token.isalpha()]
    else:
        letters = [letter for letter in _MARKUP.sub("", content) if letter.isalpha()]
        chooser = random.Random(language)
        if block := _LARGE_SCRIPTS.get(language):
            letters, sizes = [chr(point) for point in block if chr(point) not in content], (2, 3)
        else:
            sizes = (4, 9)
        words = ["".join(chooser.choices(letters, k=chooser.randint(*sizes))) for _ in range(3000)]
    used = {"word", *_FORMS, *re.findall(r"\w+", content)}
    return [word for word in words if word not in used]


def _fill(template: str, slots: dict[str, list[str]], chooser: random.Random) -> str:
    def choose(choice: re.Match[str]) -> str:
        option = chooser.choice(choice[1].split("|"))
        return _fill(chooser.choice(slots[option]), slots, chooser) if option in slots else option

    while _INNERMOST.search(template):
        template = _INNERMOST.sub(choose, template)
    return template
