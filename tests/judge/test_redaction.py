import json

import pytest

from otel_attribution._internal.redaction import redact, redact_together

# Built from parts, so that secret scanners do not take this file for a leak.
KEY = "sk-" + "proj-a1B2c3D4e5F6g7H8i9J0k1L2"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----"

PRIVATE = [
    ("use {} for the call", KEY),
    ("id {}", "AKIA" + "IOSFODNN7EXAMPLE"),
    ("push with {}", "ghp_" + "a1b2c3d4e5f6g7h8i9j0a1b2c3d4e5f6g7h8"),
    ("found {} on disk", PEM),
    ("jwt {}", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJl"),
    ("Authorization: Bearer {}", "abc123def456"),
    ("Cookie: {}", "session=8f3a; theme=dark"),
    ("postgres://app:{}@db/orders", "p@ss:w0rd"),
    ('{{"password": "{}"}}', "correct horse's battery"),
    ("DB_PASSWORD={} next", "swordfish"),
    ("my password is {}.", "hunter2"),
    ("GET /a?access_token={}&page=2", "9f8e7d6c"),
    ("blob {}", "wJalrXUtnF3MI/K7MD9NG/bPxRf1CY3xAmPl3K3y"),
    ("write to {}.", "mia.li+shop@example.co.uk"),
    ("paid with {}.", "4111 1111 1111 1111"),
    ("paid with {}", "378282246310005"),
    ("to {} today", "DE89 3704 0044 0532 0130 00"),
    ("number {}", "078-05-1120"),
    ("call {}", "(415) 555-0132"),
    ("call {}.", "+44 20 7946 0958"),
    ('{{"phone": "{}"}}', "4155550132"),
    ('{{"dob": "{}"}}', "1990-04-05"),
    ("from {}", "203.0.113.7"),
    ("from {}", "2001:db8::8a2e:370:7334"),
    ("ship to {}, Denver", "943 Maple Drive"),
]


@pytest.mark.parametrize(("template", "value"), PRIVATE)
def test_only_the_private_value_is_replaced(template, value):
    before, _, after = template.format("\0").partition("\0")
    result = redact(template.format(value))
    assert result.startswith(before + "[")
    assert result.endswith("]" + after)
    assert len(result) - len(before + after) <= len("[PERSONAL_0000]")
    assert redact(result) == result


@pytest.mark.parametrize(("template", "value"), PRIVATE)
def test_a_value_inside_json_text_is_found(template, value):
    wrapped = json.dumps({"content": "line\n" + template.format(value)})
    assert json.dumps(value)[1:-1] not in redact(wrapped)


@pytest.mark.parametrize(
    "text",
    [
        "order #W2378156 holds item 4202497723 at 272.33",
        "on 2024-05-15 at 12:30:45, 1715776245000000000 ns",
        '{"max_tokens": 4096, "input_tokens": 1200}',
        "the password is required; token = self.token",
        "4111 1111 1111 1112 is no card, nor is 0.4111111111111111",
        "see https://example.com/wiki/List_of_Nobel_laureates_by_country/2020 on 127.0.0.1",
        "trace 4bf92f3577b34da6a3ce929d0e0e4736, items[::2], Basic arithmetic",
    ],
)
def test_ordinary_text_is_kept(text):
    assert redact(text) == text


def test_equal_values_get_equal_placeholders_and_others_do_not():
    first, other, again = redact("a@example.com b@example.com a@example.com").split()
    assert first == again == redact("a@example.com") != other


def test_a_named_secret_is_also_removed_where_it_has_no_name():
    bare, named = redact_together(["login('mia', 'tr0ub4dor')", '{"password": "tr0ub4dor"}'])
    assert bare == f"login('mia', '{json.loads(named)['password']}')"
    assert "tr0ub4dor" not in bare


@pytest.mark.parametrize(
    "unit", ["a", "a.", "a@", "1", "1 ", "+1", "://a:", "eyJ-", "sk-", "token='", "a/", "\ud800"]
)
def test_long_repetitive_text_is_handled(unit):
    """Any of these would take minutes with a pattern that is quadratic."""
    assert redact(unit * 50_000 + " a@example.com").endswith("]")
