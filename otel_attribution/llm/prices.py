"""What a call costs, by litellm's prices."""

from contextlib import suppress
from typing import Any

# Dollars for an input and an output token of a model that litellm has no price for: those of a
# large hosted model, so that a cap errs towards stopping early.
ASSUMED_PRICES = (5e-6, 25e-6)

_LOCAL_PROVIDERS = ("ollama", "ollama_chat", "lm_studio", "llamafile", "lemonade")
# litellm would ask this one over the network, and then say 0.
_UNPRICED_PROVIDER = "huggingface"


class Prices:
    def __init__(self, litellm: Any, name: str) -> None:
        self._litellm = litellm
        # "responses" chooses an API, not a model, and litellm prices a name that has it at 0.
        parts = [part for part in name.split("/") if part != "responses"]
        self._name, self._provider = "/".join(parts), parts[0] if parts else ""
        names = ("/".join(parts[start:]) for start in range(len(parts)))
        self.listing: dict[str, Any] = next(filter(None, map(litellm.model_cost.get, names)), {})
        self.is_known = self._known_dollars(1, 1) is not None

    def dollars(self, input_tokens: int, output_tokens: int) -> float:
        known = self._known_dollars(input_tokens, output_tokens)
        assumed = input_tokens * ASSUMED_PRICES[0] + output_tokens * ASSUMED_PRICES[1]
        return assumed if known is None else known

    def _known_dollars(self, input_tokens: int, output_tokens: int) -> float | None:
        if self._provider in _LOCAL_PROVIDERS:
            return 0.0
        if self._provider != _UNPRICED_PROVIDER:
            with suppress(Exception):  # Some releases raise no narrower type for an unknown model.
                costs = self._litellm.cost_per_token(self._name, input_tokens, output_tokens)
                if any(costs):  # It also says 0 for some models that it does not know.
                    return float(sum(costs))
        # Behind a proxy or a router, the model's own price is the best estimate.
        each = [self.listing.get(f"{side}_cost_per_token") or 0.0 for side in ("input", "output")]
        return input_tokens * each[0] + output_tokens * each[1] or None
