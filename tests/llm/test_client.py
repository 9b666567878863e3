"""Real litellm and a model on loopback. Waits are recorded, not slept."""

import pytest

from otel_attribution.llm.budget import Budget
from otel_attribution.llm.client import LiteLLM
from otel_attribution.llm.errors import BudgetSpent, ModelError
from tests.support.scripted_model import Fail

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
