"""The judge and the observers in the children of a pre-forking server."""

import json
import os
from importlib.util import find_spec

import pytest

from tests.integrations.apps import run_app
from tests.support import scripted_model
from tests.support.scripted_model import ScriptedModel

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

# The parent works before and after each of two children, which also change their directory.
APP = """
    from otel_attribution import instrument
    processor = instrument(on_anomaly=lambda report: print(os.getpid(), report.source, flush=True))
    for _ in range(2):
        work()
        assert processor.force_flush(120_000)
        if not os.fork():
            os.chdir("/")
            work()
            os._exit(not processor.force_flush(120_000))
        assert os.wait()[1] == 0
"""
ERROR = {"step": "S1", "category": "Service Errors", "evidence": "down", "confidence": 0.9}
VERDICT = json.dumps({"errors": [ERROR], "root_cause": "S1"})


def test_children_write_the_same_files_and_call_back(receiver, tmp_path):
    files = {"OTEL_ATTRIBUTION_RECORD_FILE": "runs", "OTEL_ATTRIBUTION_EPISODE_FILE": "episodes"}
    heard = run_app(APP, receiver, cwd=tmp_path, **files).stdout.splitlines()
    assert (len(heard), len(set(heard)), len(receiver.spans)) == (4, 3, 8)
    for name in files.values():
        assert len((tmp_path / name).read_text().splitlines()) == 4


# Not `importorskip`: a bare import of litellm fetches its price list.
@pytest.mark.skipif(not find_spec("litellm"), reason="needs the judge extra")
def test_each_child_has_a_judge_on_a_connection_of_its_own(receiver, monkeypatch):
    ports, handler = set(), scripted_model._Handler
    monkeypatch.setattr(handler, "protocol_version", "HTTP/1.1")  # So connections stay open.
    monkeypatch.setattr(handler, "log_request", lambda self, _: ports.add(self.client_address[1]))
    with ScriptedModel(lambda request: VERDICT) as model:
        variables = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "unused"}
        result = run_app(APP, receiver, OTEL_ATTRIBUTION_JUDGE="openai/gpt-4o-mini", **variables)
    assert result.stdout.split()[1::2] == ["judge"] * 4
    run_roots = [span for span in receiver.spans if span.name == "agent"]
    assert [span.attributes["attribution.source"] for span in run_roots] == ["judge"] * 4
    assert len(ports) >= 3
