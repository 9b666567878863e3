"""The examples as a user runs them, with a scripted model and a loopback backend."""

import pytest

from tests.integrations.apps import run_python
from tests.support.order_desk import LOOKUP, TRACK
from tests.support.receiver import HttpReceiver
from tests.support.scripted_model import ScriptedModel

EXAMPLES = {"langgraph": "langgraph", "pydantic_ai": "pydantic_ai", "openai_agents": "agents"}
APOLOGY = "Sorry, I cannot tell when it arrives."


@pytest.mark.parametrize(("example", "package"), EXAMPLES.items())
def test_example_is_flagged_with_a_cause(example, package):
    pytest.importorskip(package, reason="needs the frameworks extra")
    with HttpReceiver() as receiver, ScriptedModel([LOOKUP, TRACK, APOLOGY]) as model:
        variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused"}
        result = run_python([f"examples/with_{example}.py"], receiver, **variables)
    assert (result.stdout.strip(), result.stderr) == (APOLOGY, "")
    spans = {span.span_id: span for span in receiver.spans}
    assert len(spans) == len(receiver.spans)
    (root,) = [span for span in receiver.spans if span.parent_id is None]
    assert root.attributes["attribution.trace.anomalous"] is True
    assert root.attributes["attribution.root_cause.agent"] == "support"
    cause = spans[root.attributes["attribution.root_cause.span_id"]]
    assert cause.attributes["attribution.role"] == "root_cause"
    assert "track_parcel" in cause.name
