"""Measure redaction: recall on forms that the rules were not tuned on, text masked, and speed.

usage: python benchmarks/redaction.py [--misses] [TRACE_FILE ...]
"""

import argparse
import json
import random
import re
import string
import time
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from otel_attribution._internal.redaction import PLACEHOLDER, redact, redact_together
from otel_attribution._internal.redaction.scanning import scan
from otel_attribution.ingest.files.traces import load_traces
from otel_attribution.scoring.redacted_run import implied_secrets

FILLS = 10
RUNS = 100

_LETTERS = string.ascii_letters + string.digits
_ALPHABETS = {
    "a": _LETTERS,
    "h": "0123456789abcdef",
    "u": string.ascii_uppercase + string.digits,
    "d": "123456789",
    "w": _LETTERS + "-_",
    "b": _LETTERS + "+/",
}
_NAMED = {"KEY": "a24", "HEX": "h32", "PIN": "d4"}
_WORDS = ("walnut", "Falcon", "juniper", "Orchid", "glacier", "Tundra")


def _secret(kind: str, chance: random.Random) -> str:
    first, second, *others = chance.sample(_WORDS, 4)
    number = chance.randrange(10, 9999)
    typed = {
        "PASSWORD": f"{first}{chance.choice(['', *'-_!#@$%&*+'])}{second}{number}",
        "WORD": f"{first}{number}",
        "LETTERS": first,
        "PHRASE": " ".join([first, second, *others]).lower(),
    }
    if kind in typed:
        return typed[kind]
    if kind == "RECOVERY":
        return f"{_secret('h5', chance)}-{_secret('h5', chance)}"
    kind = _NAMED.get(kind, kind)
    return "".join(chance.choices(_ALPHABETS[kind[0]], k=int(kind[1:])))


def forms(path: Path) -> Iterator[tuple[str, str]]:
    """Each form, after its group."""
    group = ""
    for line in path.read_text("utf-8").splitlines():
        if "«" not in line:
            group = line.strip("[]")
        elif not line.startswith("# "):
            yield group, line.replace("¦", "").replace("⏎", "\n")


def is_removed(form: str, chance: random.Random) -> bool:
    """Whether placeholders cover all of each secret, in the text itself and as a string in JSON."""
    parts = re.split("[«»]", form)
    parts[1::2] = [_secret(kind, chance) for kind in parts[1::2]]
    escaped = [json.dumps(part)[1:-1] for part in parts]
    escaped[0] = '{"content": "' + escaped[0]
    escaped[-1] += '"}'
    return _is_covered(parts) and _is_covered(escaped)


def _is_covered(parts: list[str]) -> bool:
    """What is left between the placeholders must all come from the text around the secrets."""
    around, at = "\0".join(parts[::2]), 0
    for kept in PLACEHOLDER.sub("\0", redact("".join(parts))).split("\0"):
        # A number in JSON gains quotes.
        kept = kept.strip('"\\')
        if (at := around.find(kept, at)) < 0:
            return False
        at += len(kept)
    return True


def recall(show_misses: bool) -> None:
    chance = random.Random(0)
    removed: Counter[str] = Counter()
    tried: Counter[str] = Counter()
    for group, form in forms(Path(__file__).with_name("redaction_forms.txt")):
        count = sum(is_removed(form, chance) for _ in range(FILLS))
        removed.update({group: count, "all": count})
        tried.update({group: FILLS, "all": FILLS})
        if show_misses and count < FILLS:
            print(f"  {count} of {FILLS}: {form!r}")
    for group in sorted(tried, key=lambda group: group == "all"):
        print(f"{group:16}{tried[group] // FILLS:4} forms {removed[group] / tried[group]:7.1%}")


def ordinary_text(path: Path) -> None:
    runs = [run for trace in islice(load_traces(path, print), RUNS) for run in trace.runs]
    masked: Counter[bool] = Counter()
    size = seconds = unstable = 0.0
    for run in runs:
        fields = [(s.input, s.output, s.instructions, s.tool_results) for s in run.steps]
        texts = list(dict.fromkeys(text for each in fields for text in each if text))
        began = time.process_time()
        known = implied_secrets(run)
        results = redact_together(texts, known=known)
        seconds += time.process_time() - began
        unstable += redact_together(results) != results
        size += sum(map(len, texts))
        kept = sum(len(PLACEHOLDER.sub("", text)) for text in results)
        secret = sum(f.end - f.start for each in scan(texts) for f in each if f.kind == "SECRET")
        secret += sum(len(PLACEHOLDER.sub("", text)) for text in redact_together(texts)) - kept
        masked.update({True: secret, False: sum(map(len, texts)) - kept})
    print(
        f"{path.name:44}{size / 1e6:5.1f} M characters, masked {masked[False] / size:.3%},"
        f" as secrets {masked[True] / size:.3%}, {seconds / size * 1e9:.0f} ns each,"
        f" {unstable:.0f} runs changed by a second pass"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--misses", action="store_true", help="list the forms that leak")
    arguments = parser.parse_args()
    recall(arguments.misses)
    for file in arguments.files:
        ordinary_text(file)
