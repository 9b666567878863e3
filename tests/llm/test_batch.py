import json
from contextlib import ExitStack

import pytest

from otel_attribution._internal.files import atomic_write
from otel_attribution.llm.batch import BatchFiles, RequestFiles
from otel_attribution.llm.chat import fingerprint


@pytest.mark.parametrize("limit", [{"max_requests": 2}, {"max_bytes": 30}])
def test_requests_past_a_limit_go_to_numbered_files(tmp_path, limit):
    with ExitStack() as stack:
        files = RequestFiles(
            tmp_path / "ask.jsonl", lambda path: stack.enter_context(atomic_write(path)), **limit
        )
        for number in range(5):
            files.write({"id": number})
    assert [path.name for path in files.paths][:2] == ["ask.jsonl", "ask.2.jsonl"]
    lines = [path.read_text().splitlines() for path in files.paths]
    assert [json.loads(line)["id"] for each in lines for line in each] == [0, 1, 2, 3, 4]
    assert all(path.stat().st_size <= limit.get("max_bytes", 99) for path in files.paths)
    assert max(map(len, lines)) <= limit.get("max_requests", 3)


def test_a_reply_that_reached_its_limit_is_known_as_cut(tmp_path):
    messages = [{"role": "user", "content": "Hi."}]
    body = {"choices": [{"message": {"content": "{"}, "finish_reason": "length"}]}
    entry = {"custom_id": f"t-{fingerprint(messages)}", "response": {"body": body}}
    (tmp_path / "got.jsonl").write_text(json.dumps(entry))
    assert BatchFiles("m", [tmp_path / "got.jsonl"], None, print).answer("t", messages).is_cut
