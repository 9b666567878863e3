"""One copy of each text that a trace's steps repeat, such as a system prompt or a tool's result."""

from otel_attribution.schemas.steps import Step

_FIELDS = ("instructions", "input", "output", "tool_results")
_MIN_CHARACTERS = 256  # Sharing a shorter text would save little more than it takes.
_HEADER_BYTES = 100


class SharedTexts:
    """Each step is charged for all its texts. The methods say how much of that is not so."""

    def __init__(self) -> None:
        self._kept: dict[str, str] = {}
        self._repeats: dict[str, int] = {}

    def share(self, step: Step) -> int:
        """Replace the step's texts with equal ones that are kept already. Returns bytes saved."""
        saved = 0
        for name in _FIELDS:
            text = getattr(step, name)
            if text is None or len(text) < _MIN_CHARACTERS:
                continue
            if (kept := self._kept.get(text)) is None:
                self._kept[text] = text
            else:
                setattr(step, name, kept)
                self._repeats[kept] = self._repeats.get(kept, 0) + 1
                saved += _saving(kept)
        return saved

    def release(self, step: Step) -> int:
        """Undo `share`. Returns the bytes of the step's texts that other steps still need."""
        needed = 0
        for name in _FIELDS:
            text = getattr(step, name)
            if repeats := self._repeats.pop(text, 0):
                needed += _saving(text)
                if repeats > 1:
                    self._repeats[text] = repeats - 1
            else:
                self._kept.pop(text, None)
        return needed


def _saving(text: str) -> int:
    # Measured on a copy: a text's own size grows once a library has asked for it as UTF-8.
    return len(text) if text.isascii() else (text + " ").__sizeof__() - _HEADER_BYTES
