import json
from functools import partial

import pytest

from otel_attribution import AttributionError
from otel_attribution.llm.cache import ReplyStore
from otel_attribution.llm.chat import Completion, fingerprint
from tests.support.trace_files import write

MESSAGES = [{"role": "user", "content": "Héllo"}]


def test_a_journal_of_version_1_answers_without_a_call(tmp_path):
    key = "3388ca6372944a5b7988c5cf068d2a690ebc274ccc1fb0c913284d367ce4e2a6"
    journal = write(tmp_path / "journal", json.dumps({"version": 1, "key": key, "answer": "Hi"}))
    replies = ReplyStore(journal)
    assert (replies.cached("m", pytest.fail)(MESSAGES).text, replies.reused) == ("Hi", 1)


def test_the_hash_in_batch_ids_and_verdict_keys_stays_as_released():
    assert fingerprint(MESSAGES) == "a31a2f18acb36cb5c07cb986"


def test_the_first_reply_stands_until_it_is_the_oldest_of_too_many():
    replies = ReplyStore(max_size=2)
    kept = [replies.add(key, Completion(str(at))).text for at, key in enumerate("aabca")]
    assert kept == ["0", "0", "2", "3", "4"]


def test_a_journal_cut_short_loses_only_its_last_answer(tmp_path):
    journal = ReplyStore(path := tmp_path / "journal")
    for question in "ab":
        journal.recall(question, partial(Completion, "old"))
    write(path, path.read_bytes()[:-4])
    for answer in ("new", "newer"):
        journal = ReplyStore(path)
        replies = [journal.recall(question, partial(Completion, answer)) for question in "ab"]
        assert [reply.text for reply in replies] == ["old", "new"]
    with pytest.raises(AttributionError, match="written by a newer release"):
        ReplyStore(write(path, {"version": 2}))
