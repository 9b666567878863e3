"""Evidence that a person would look at. A new signal is one function and one entry below."""

from otel_attribution.scoring.features import Signal
from otel_attribution.scoring.signals import endings, errors, grounding, language, repetition

# Bundles refer to signals by name, so a name never changes its meaning.
SIGNALS: dict[str, Signal] = {
    signal.__name__: signal
    for signal in (
        errors.crash,
        errors.error,
        errors.unresolved_error,
        errors.swallowed_error,
        errors.failing_request,
        errors.empty_result,
        errors.blind_write,
        repetition.repeat,
        repetition.streak,
        repetition.restatement,
        grounding.invented_argument,
        grounding.improvised_argument,
        grounding.unsupported_claim,
        grounding.unoffered_tool,
        language.hedging,
        language.giving_up,
        language.objection,
        endings.cut_off,
        endings.no_answer,
    )
}
