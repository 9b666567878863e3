"""The client: any model that litellm can call, with retries, under a spending cap."""

import logging
import os
import re
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import cache
from importlib import import_module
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
from otel_attribution.llm.errors import (
    ANSWERED,
    FATAL,
    OVERFLOW,
    ContextOverflow,
    ModelError,
    ModelUnusable,
)
from otel_attribution.llm.prices import Prices

_ATTEMPTS = 3
_RETRIED = (408, 409, 429)
_MAX_OUTPUT_TOKENS = 8192
_UNKNOWN_MODEL_OUTPUT_TOKENS = 4096
# Without these, litellm fetches two files from GitHub and loads the folder's .env file.
_QUIET_IMPORT = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
}
_MISSING_KEY = re.compile(r"api[ _]?key", re.IGNORECASE)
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
        self._prices = Prices(self._litellm, name)
        self.has_known_price = self._prices.is_known
        most = self._prices.listing.get("max_output_tokens") or _UNKNOWN_MODEL_OUTPUT_TOKENS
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
        is_cut = bool(response.choices) and response.choices[0].finish_reason == "length"
        return Completion(text, usage, is_cut)

    def _usage(self, input_tokens: int, output_tokens: int) -> Usage:
        return Usage(input_tokens, output_tokens, self._prices.dollars(input_tokens, output_tokens))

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
            problem = self._explain(error)
            if not isinstance(problem, FATAL + ANSWERED) and (status in _RETRIED or status >= 500):
                headers = getattr(error, "litellm_response_headers", None) or {}
                raise TransientError(f"HTTP {status}", parse_retry_after(headers)) from error
            raise problem from None

    def _explain(self, error: BaseException) -> ModelError:
        """By the error's type, status and code. Its words count only where those say nothing."""
        status, causes = getattr(error, "status_code", None), _causes(error)
        # litellm's own `code` and `type` replace the provider's, which its causes still have.
        codes = {str(getattr(cause, key, "")) for cause in causes for key in ("code", "type")}
        said = redact(str(error).strip().partition("\n")[0])[:300]
        if status == 402 or "insufficient_quota" in codes:
            return ModelUnusable(f"the quota for {self.name} is used up; check its billing", said)
        if (
            isinstance(error, self._litellm.ContextWindowExceededError)
            or "context_length_exceeded" in codes
            or (status != 429 and OVERFLOW.search(said))  # Local servers have no code for it.
        ):
            return ContextOverflow(f"the prompt is too long for {self.name}; lower its budget")
        if "provider not provided" in said.lower():
            return ModelUnusable(f"{self.name} names no provider; write it as openai/{self.name}")
        # Without a key no request is made, and litellm reports a server's error.
        was_answered = hasattr(causes[-1], "response")
        if status in (401, 403, 404) or (not was_answered and _MISSING_KEY.search(said)):
            return ModelUnusable(f"cannot call {self.name}; check its name and key", said)
        return ModelError(f"{self.name} did not answer; try again later", said)


def _causes(error: BaseException) -> list[BaseException]:
    """The error, and those from which it was made."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) and cause not in chain:
        chain.append(cause)
    return chain


@cache
def _import_litellm() -> Any:
    added = {name: value for name, value in _QUIET_IMPORT.items() if name not in os.environ}
    os.environ.update(added)
    try:
        with needs_extra("judge"):
            import litellm
        # Read now, while the variable is set: litellm would wait for the first Anthropic call.
        with suppress(ImportError, AttributeError):  # Older releases fetch no such file.
            import_module("litellm.anthropic_beta_headers_manager").reload_beta_headers_config()
    finally:
        for name in added:  # The app's child processes must not inherit them.
            os.environ.pop(name, None)
    litellm.suppress_debug_info = True  # Or each error prints to standard output.
    if logging.getLogger("LiteLLM").level == logging.NOTSET:
        logging.getLogger("LiteLLM").setLevel(logging.WARNING)
    return litellm
