import json
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_attribution.classifiers.results import classify_result

ERRORS = [
    '\n  {"error": {"message": "quota"}}',
    '\ufeff{"success": false}',
    "{'ok': False, 'why': None}",
    '{"content": [{"type": "text", "text": "no"}], "isError": true}',
    "CallToolResult(content=[TextContent(type='text', text='no')], isError=True)",
    '{"jsonrpc": "2.0", "id": 1, "error": {"code": -32601}}',
    '{"statusCode": 429, "body": ""}',
    '{"result": "Error: disk full"}',
    '{"order_id": "A1", "error": "already shipped"}',
    json.dumps(json.dumps({"error": "denied"})),
    '{"error": {"message": "cut off in the mid',
    '{"exit_code": 2, "stdout": "", "stderr": "no such file"}',
    "HTTP/1.1 503 Service Unavailable\nServer: edge",
    "<html><head><title>504 Gateway Time-out</title></head></html>",
    'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1',
    "The invoice could not be sent.",
    "No se pudo guardar la factura.",
    "Zugriff verweigert",
    "请求超时，请稍后重试",  # noqa: RUF001
]
EMPTY = [
    " ",
    "None",
    "[]",
    '{"items": [], "total": 0}',
    '{"user_id": "u1", "orders": []}',
    '{"hits": {"hits": []}, "took": 3}',
    '{"content": [{"type": "text", "text": "[]"}], "isError": false}',
    '{"exit_code": 1, "stdout": "", "stderr": ""}',
    "No invoices found.",
    "Keine Treffer gefunden.",
]
PENDING = [
    '{"job_id": "j", "status": "IN_PROGRESS"}',
    '{"done": false}',
    "The job is still running.",
]
ORDINARY = [
    "0",
    '{"count": 0}',
    '{"job": "lint", "status": "failed"}',
    '{"ok": true, "error": null}',
    '{"imported": 4, "errors": []}',
    '{"passed": 40, "errors": 2}',
    '{"id": "pay_1", "status": "failed", "error": "card declined"}',
    '{"order_id": "A1", "status": "pending", "total": 4, "items": ["lamp"]}',
    '[{"title": "Error: cannot connect"}, {"title": "Timeout"}]',
    '{"data": {"user": "a"}, "errors": [{"message": "no avatar"}]}',
    "2025-01-02 10:00:00 ERROR connection refused",
    "Error: 0.02",
    "Exit code: 0\nError: shown by cat",
    "Troubleshooting timeouts in production",
    "Could not have been a better day.\n" * 30,
    "Invoice sent successfully.",
]
CASES = {"error": ERRORS, "empty": EMPTY, "pending": PENDING, "ordinary": ORDINARY}


@pytest.mark.parametrize(("kind", "text"), [(k, text) for k in CASES for text in CASES[k]])
def test_result_gets_its_kind(kind, text):
    assert classify_result(text).kind == kind


def test_nothing_found_in_words_differs_from_an_empty_body():
    assert classify_result("Invoice not found.").in_words
    assert not classify_result("{}").in_words


@pytest.mark.parametrize(
    "text", ["[" * 1999, "[" * 19_000, "{'a': '\\d'}", "(1if 1else 2)", "\ud800 x", "{'a': '\0'}"]
)
def test_odd_text_neither_raises_nor_warns(text):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert classify_result(text).kind != "error"
    assert not caught


KEYS = st.sampled_from("error errors ok status code data message done exit_code type text".split())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=60, deadline=None)
@given(VALUES)
def test_any_value_gets_a_probability(value):
    for text in (json.dumps(value), repr(value)):
        assert 0 <= classify_result(text).probability <= 1


@pytest.mark.parametrize("word", ["Error", "Fehler"])
def test_a_status_after_the_word_error_is_an_error_and_a_measurement_is_not(word):
    kinds = [classify_result(f"{word}: {number}").kind for number in ("503", "404", "0", "450.2")]
    assert kinds == ["error", "error", "ordinary", "ordinary"]
