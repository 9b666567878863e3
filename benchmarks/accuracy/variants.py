"""The product with one part taken away, and cross-validated analyses."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from benchmarks.accuracy import cases
from benchmarks.accuracy.cases import Case, configuration
from otel_attribution.analysis import Analyzer
from otel_attribution.schemas.report import Analysis
from otel_attribution.scoring import residuals
from otel_attribution.training.train import Configuration

_VAE = (residuals.VAE, residuals.NAMES, residuals.CONTENT, residuals.ACTION, residuals.STOP)
_VAE_NAMES = {each.name for each in (*_VAE, *residuals.COSTS)}


@dataclass(frozen=True)
class Variant:
    chosen: Configuration | None = field(default_factory=configuration)  # None calibrates.
    uses: Callable[[str], bool] = lambda _: True


def without_vae(name: str) -> bool:
    return name.removeprefix("rare_") not in _VAE_NAMES


VARIANTS = {
    "`train`": Variant(),
    "`calibrate`, where counts replace the VAE's residuals": Variant(None),
    "`train`, without those residuals": Variant(uses=without_vae),
    "`train --config paper`": Variant(configuration("paper")),
}


def cross_validate(corpus: Sequence[Case], by_task: bool) -> Iterator[tuple[Case, Analysis]]:
    for fitted, held_out in cases.folds(corpus, by_task):
        analyzer = Analyzer(cases.fit(cases.known(fitted), configuration()))
        yield from zip(held_out, analyzer.analyze([case.trace for case in held_out]), strict=True)
