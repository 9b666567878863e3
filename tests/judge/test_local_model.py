"""A real model behind an OpenAI-compatible server. It proves the plumbing, not accuracy.

RUN_LOCAL_MODEL=1 pytest -m local_model
"""

import json
import os

import pytest

from tests.support.scripted_model import Reply
from tests.support.trace_files import crashed_run, otlp_line, write

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
MAX_NEW_TOKENS = 120

pytestmark = [
    pytest.mark.local_model,
    pytest.mark.skipif(
        not os.environ.get("RUN_LOCAL_MODEL"), reason=f"set RUN_LOCAL_MODEL=1 to download {NAME}"
    ),
]


@pytest.fixture
def smol(monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(NAME)
    model = AutoModelForCausalLM.from_pretrained(NAME).float()

    def generate(request):
        heard = tokenizer.apply_chat_template(
            request.body["messages"],
            add_generation_prompt=True,
            return_dict=True,
            return_tensors="pt",
        )
        length = heard["input_ids"].shape[1]
        said = model.generate(**heard, max_new_tokens=MAX_NEW_TOKENS, do_sample=False)[0, length:]
        return Reply(tokenizer.decode(said, skip_special_tokens=True), tokens=(length, len(said)))

    return generate


def test_a_real_models_reply_is_used_or_rejected(smol, serve, analyze, tmp_path):
    replies = []

    def script(request):
        replies.append(smol(request))
        return replies[-1]

    serve(script)
    spans = crashed_run()
    traces = write(tmp_path / "traces.jsonl", otlp_line(spans))
    result = analyze(traces, "--json", "--judge", f"openai/{NAME}", "--call-timeout", "900")
    print(*(reply.text for reply in replies), result.stderr, sep="\n---\n")
    report = json.loads(result.stdout)
    heard, said = (sum(counts) for counts in zip(*(r.tokens for r in replies), strict=True))
    assert all(reply.text for reply in replies)
    assert f"{heard:,} tokens in and {said:,} out" in result.stderr
    assert report["root_cause"]["span_id"] in {span.span_id for span in spans}
    if "1 trace judged" not in result.stderr:
        assert "two replies were unusable" in result.stderr
        assert (len(replies), report["source"]) == (2, "model")
