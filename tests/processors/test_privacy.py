import json
import logging
from types import SimpleNamespace

from otel_attribution import record_outcome
from otel_attribution.exporters import evaluation_events
from otel_attribution.schemas import attributes as names

CANARY = "canary7f3a91"


def leaky_run(app):
    def messages(role):
        return json.dumps([{"role": role, "parts": [{"type": "text", "content": f"Use {CANARY}"}]}])

    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": messages("user"),
        "gen_ai.output.messages": messages("assistant"),
    }
    call = {
        "gen_ai.tool.call.arguments": json.dumps({CANARY: CANARY}),
        "gen_ai.tool.call.result": f"Error: no {CANARY}",
    }
    with app.agent():
        for _ in range(5):
            with app.span("chat", chat):
                pass
            app.tool("lookup", call, error=f"KeyError: {CANARY}")
        record_outcome(False)


def test_prompt_text_reaches_no_attribute_metric_or_log(make_app, backend, meters, caplog):
    caplog.set_level(logging.DEBUG)
    app = make_app()
    leaky_run(app)
    assert app.processor.shutdown()
    assert backend.named("agent").attributes[names.ROOT_CAUSE_SUMMARY]
    ours = [
        value
        for span in backend.spans
        for key, value in span.attributes.items()
        if key.startswith("attribution.")
    ]
    assert CANARY not in f"{ours} {meters.data().to_json()} {caplog.text}"


def test_prompt_text_reaches_no_episode_or_evaluation_event(make_app, tmp_path, monkeypatch):
    events, path = [], tmp_path / "episodes.jsonl"
    logger = SimpleNamespace(emit=lambda **event: events.append(event))
    monkeypatch.setattr(evaluation_events._logs, "get_logger", lambda name: logger)
    monkeypatch.setattr(evaluation_events._logs, "get_logger_provider", object)
    app = make_app(episode_file=path)
    leaky_run(app)
    assert app.processor.shutdown()
    for written in (path.read_text(), str(events)):
        assert "lookup" in written
        assert CANARY not in written


def test_errors_that_quote_a_prompt_are_logged_without_it(
    make_pipeline_app, backend, meters, caplog
):
    def analyze(traces):
        raise ValueError(traces[0].runs[0].steps[1].input)

    backend.result = OSError(CANARY)
    app = make_pipeline_app(analyze)
    leaky_run(app)
    assert not app.processor.shutdown()
    assert "ValueError at test_privacy.py" in caplog.text
    assert "OSError" in caplog.text
    assert CANARY not in f"{meters.data().to_json()} {caplog.text}"
