"""Real litellm and a model on loopback. Waits are recorded, not slept."""

import json
import os
import sys
from types import SimpleNamespace

import pytest
from pydantic import create_model

from otel_attribution.llm.budget import Budget
from otel_attribution.llm.cache import ReplyStore
from otel_attribution.llm.client import LiteLLM
from otel_attribution.llm.errors import (
    BudgetSpent,
    ContextOverflow,
    InvalidReply,
    ModelError,
    ModelUnusable,
)
from otel_attribution.llm.prices import Prices
from otel_attribution.llm.replies import ask
from tests.support.scripted_model import Fail, Reply

MODEL = "openai/scripted"
HELLO = [{"role": "user", "content": "Hi."}]


def test_a_429_is_retried_when_the_server_says(serve):
    serve([Fail(429, {"Retry-After": "13"}), "Hello."])
    waits = []
    assert (LiteLLM(MODEL, sleep=waits.append)(HELLO).text, waits) == ("Hello.", [13])


def test_server_errors_get_three_attempts_and_the_summary_quotes_nothing(serve):
    model, waits = serve(lambda _: Fail(500, message="you said Hi.")), []
    with pytest.raises(ModelError, match="you said Hi") as raised:
        LiteLLM(MODEL, sleep=waits.append)(HELLO)
    assert (len(model.requests), waits) == (3, pytest.approx([1, 2], rel=0.25))
    assert raised.value.summary == f"{MODEL} did not answer; try again later"


def test_no_call_is_made_that_could_pass_the_cap(serve):
    model = serve(["Hello."])
    with pytest.raises(BudgetSpent):
        LiteLLM(MODEL, Budget(0.01))(HELLO)
    assert model.requests == []


def refusal(status, **error):
    return Fail(status, body=json.dumps({"error": {"message": "no"} | error}).encode())


@pytest.mark.parametrize(
    ("answer", "kind", "calls"),
    [
        (refusal(429, message="limit for api_key k1 in this context window"), ModelError, 3),
        (refusal(500, message="the api_key service is down"), ModelError, 3),
        (refusal(400, message="the prompt mentions an API key"), ModelError, 1),
        (refusal(429, code="insufficient_quota"), ModelUnusable, 1),
        (refusal(401), ModelUnusable, 1),
        (refusal(400, code="context_length_exceeded"), ContextOverflow, 1),
    ],
)
def test_an_error_is_known_by_its_status_and_code(serve, answer, kind, calls):
    model = serve(lambda _: answer)
    with pytest.raises(ModelError) as raised:
        LiteLLM(MODEL, sleep=lambda _: None)(HELLO)
    assert (type(raised.value), len(model.requests)) == (kind, calls)


def test_a_missing_key_is_not_retried(serve, monkeypatch):
    serve([])
    monkeypatch.delenv("OPENAI_API_KEY")
    waits = []
    with pytest.raises(ModelUnusable, match="key"):
        LiteLLM(MODEL, sleep=waits.append)(HELLO)
    assert waits == []


def test_a_reply_that_reached_its_limit_is_paid_for_once_even_after_a_restart(serve, tmp_path):
    model = serve(lambda _: Reply('{"answer": "It beg', finish_reason="length"))
    for _ in range(2):
        cached = ReplyStore(tmp_path / "journal").cached(MODEL, LiteLLM(MODEL))
        with pytest.raises(InvalidReply, match="limit on tokens"):
            ask(cached, HELLO, create_model("Answer", answer=(str, ...)))
    assert len(model.requests) == 1


@pytest.fixture
def litellm(serve):
    LiteLLM(MODEL)
    return sys.modules["litellm"]


def test_prices_are_those_of_litellm(litellm):
    def dollars(name, tokens=1000):
        return Prices(litellm, name).dollars(tokens, 1000)

    assert dollars("openai/responses/o1-pro") == dollars("o1-pro") == pytest.approx(0.75)
    assert dollars("litellm_proxy/gpt-4o") == pytest.approx(dollars("gpt-4o"))
    assert dollars("gemini/gemini-2.5-pro", 300_000) > 0.7  # Long prompts have a higher rate.
    assert dollars(MODEL) == pytest.approx(0.03)
    assert not Prices(litellm, MODEL).is_known


@pytest.mark.parametrize("name", ["ollama/llama3", "ollama_chat/qwen3:8b", "lm_studio/gpt-4o"])
def test_a_local_model_is_free(name):
    prices = Prices(SimpleNamespace(model_cost={}), name)
    assert (prices.is_known, prices.dollars(1000, 1000)) == (True, 0)


def test_an_anthropic_call_fetches_no_file(serve, litellm, monkeypatch):
    model = serve(lambda _: Fail(400))
    monkeypatch.setattr(litellm, "anthropic_beta_headers_url", model.url)
    monkeypatch.setenv("ANTHROPIC_API_BASE", model.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    manager, fetched = sys.modules["litellm.anthropic_beta_headers_manager"], []
    source = manager.GetAnthropicBetaHeadersConfig
    monkeypatch.setattr(source, "fetch_remote_beta_headers_config", fetched.append)
    with pytest.raises(ModelError):
        LiteLLM("anthropic/claude-sonnet-4-5")(HELLO)
    assert manager.filter_and_transform_beta_headers(["unknown"], "anthropic") == []
    assert (len(model.requests), fetched) == (1, [])
    assert "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS" not in os.environ
