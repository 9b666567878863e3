"""The client: any model that litellm can call, with retries, under a spending cap."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable
from contextvars import Context
from functools import cache
from typing import Any

from otel_attribution._internal.errors import needs_extra
from otel_attribution._internal.redaction import redact
from otel_attribution._internal.retries import TransientError, parse_retry_after, retrying
from otel_attribution._internal.sdk import suppress_instrumentation
from otel_attribution.llm.budget import Budget
from otel_attribution.llm.chat import (
    Completion,
    Messages,
    Usage,
    estimate_prompt_tokens,
    estimate_tokens,
)
from otel_attribution.llm.errors import OVERFLOW, ContextOverflow, ModelError, ModelUnusable

# Dollars for an input and an output token of a model that litellm has no price for: those of a
# large hosted model, so that a cap errs towards stopping early.
ASSUMED_PRICES = (5e-6, 25e-6)

_ATTEMPTS = 3
_MAX_OUTPUT_TOKENS = 8192
_UNKNOWN_MODEL_OUTPUT_TOKENS = 4096
# Without these, importing litellm fetches a price list and loads the folder's .env file.
_QUIET_IMPORT = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION"}
_import_lock = threading.Lock()


class LiteLLM:
    """Any model that litellm can call, with the provider's usual variables for key and address.

    Making one imports litellm, which takes seconds. `timeout_seconds` covers a call's retries too.
    """

    def __init__(
        self,
        name: str,
        budget: Budget | None = None,
        *,
        timeout_seconds: float = 180.0,
        temperature: float | None = None,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.name = name
        self.budget = budget or Budget()
        self._timeout_seconds = timeout_seconds
        self._temperature = temperature
        self._sleep = sleep
        with _import_lock:
            self._litellm = _import_litellm()
        # From the price list alone: `get_model_info` asks some providers over the network.
        listed = self._litellm.model_cost
        known = listed.get(name) or listed.get(name.partition("/")[2]) or {}
        prices = known.get("input_cost_per_token"), known.get("output_cost_per_token")
        self.has_known_price = any(prices)
        self._prices = [price or 0.0 for price in prices] if any(prices) else ASSUMED_PRICES
        most = known.get("max_output_tokens") or _UNKNOWN_MODEL_OUTPUT_TOKENS
        self._max_output_tokens = min(most, _MAX_OUTPUT_TOKENS)

    def __call__(self, messages: Messages, timeout_seconds: float | None = None) -> Completion:
        prompt_tokens = estimate_prompt_tokens(messages)
        with self.budget.reserve(self._usage(prompt_tokens, self._max_output_tokens).dollars):
            response = self._call_with_retries(messages, timeout_seconds or self._timeout_seconds)
            text = (response.choices[0].message.content or "") if response.choices else ""
            counted = getattr(response, "usage", None)  # Some local servers count nothing.
            usage = self._usage(
                getattr(counted, "prompt_tokens", 0) or prompt_tokens,
                getattr(counted, "completion_tokens", 0) or estimate_tokens(text),
            )
            self.budget.charge(usage)
        return Completion(text, usage)

    def _usage(self, input_tokens: int, output_tokens: int) -> Usage:
        dollars = input_tokens * self._prices[0] + output_tokens * self._prices[1]
        return Usage(input_tokens, output_tokens, dollars)

    def _call_with_retries(self, messages: Messages, timeout_seconds: float) -> Any:
        deadline = time.monotonic() + timeout_seconds
        retry = retrying(
            first_wait_seconds=1.0,
            max_attempts=_ATTEMPTS,
            timeout_seconds=timeout_seconds,
            sleep=self._sleep,
        )
        try:
            return retry(lambda: Context().run(self._attempt, messages, deadline))
        except TransientError as error:
            raise self._explain(error.__cause__ or error) from None

    def _attempt(self, messages: Messages, deadline: float) -> Any:
        """Run in an empty context, so that the call cannot join the trace that it is about."""
        suppress_instrumentation()
        # Skips litellm's logging pool, which raises once the process has begun to exit.
        if is_internal := getattr(self._litellm.utils, "is_internal_call", None):
            is_internal.set(True)
        try:
            return self._litellm.completion(
                model=self.name,
                messages=[dict(message) for message in messages],
                max_tokens=self._max_output_tokens,
                temperature=self._temperature,
                drop_params=True,  # Reasoning models take no temperature.
                timeout=max(deadline - time.monotonic(), 0.1),
                max_retries=0,  # Its own retries each get the whole timeout.
                num_retries=0,
                **{"no-log": True},  # Keeps the app's litellm callbacks from tracing this call.
            )
        except Exception as error:
            status = getattr(error, "status_code", None) or 0
            if status in (408, 409, 429) or status >= 500:
                headers = getattr(error, "litellm_response_headers", None) or {}
                raise TransientError(f"HTTP {status}", parse_retry_after(headers)) from error
            raise self._explain(error) from None

    def _explain(self, error: BaseException) -> ModelError:
        """Providers share no code for these causes, so litellm leaves them in the message."""
        status = getattr(error, "status_code", None)
        said = redact(str(error).strip().partition("\n")[0])[:300]
        if isinstance(error, self._litellm.ContextWindowExceededError) or OVERFLOW.search(said):
            return ContextOverflow(f"the prompt is too long for {self.name}; lower its budget")
        if "provider not provided" in said.lower():
            return ModelUnusable(f"{self.name} names no provider; write it as openai/{self.name}")
        if status in (401, 402, 403, 404) or re.search(r"api[ _]?key", said, re.IGNORECASE):
            return ModelUnusable(f"cannot call {self.name}; check its name and key", said)
        return ModelError(f"{self.name} did not answer; try again later", said)


@cache
def _import_litellm() -> Any:
    added = {name: value for name, value in _QUIET_IMPORT.items() if name not in os.environ}
    os.environ.update(added)
    try:
        with needs_extra("judge"):
            import litellm
    finally:
        for name in added:  # The app's child processes must not inherit them.
            os.environ.pop(name, None)
    litellm.suppress_debug_info = True  # Or each error prints to standard output.
    if logging.getLogger("LiteLLM").level == logging.NOTSET:
        logging.getLogger("LiteLLM").setLevel(logging.WARNING)
    return litellm
