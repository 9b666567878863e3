"""The problems that a reader went past, as a bounded number of warnings."""

from otel_attribution._internal.errors import InputError, Warn

MAX_WARNINGS = 10  # Of one kind, or about one file.


class FileProblems:
    """Kept until the file's end: only then is it known whether they are warnings or its error."""

    def __init__(self, name: str) -> None:
        self.listed: list[InputError] = []
        self.unlisted = 0
        self._name = name

    def add(self, error: InputError) -> None:
        if len(self.listed) < MAX_WARNINGS:
            self.listed.append(error.at(error.place or self._name))
        else:
            self.unlisted += 1

    def report(self, warn: Warn) -> None:
        for error in self.listed:
            warn(as_warning(error))
        if self.unlisted:
            warn(f"{self._name}: {self.unlisted} more problems were passed over")


def as_warning(error: InputError) -> str:
    return f"{error.place}: {error.problem}; the rest was read"
