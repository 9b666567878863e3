"""The form of a printed table."""

from collections.abc import Iterator

from otel_attribution.evaluation import metrics

Rows = Iterator[list[str]]


def cell(estimate: metrics.Estimate | None, form: str = ".0%", interval: bool = True) -> str:
    if estimate is None:
        return ""
    low, high = (format(end, form).removesuffix("%") for end in (estimate.low, estimate.high))
    return f"{estimate.value:{form}}" + f" ({low}-{high})" * interval
