import json
import random
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.redaction import forms, is_removed
from otel_attribution._internal.redaction import redact, redact_together, scanning, without_suffixes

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
    ("DB_PASSWORD={}", "abc;Kite7-river"),
    ("DB_PASSWORD={}", "xy7(Kite7-river"),
    ("Update the password to '{}'.", "sunny meadow"),
    ("the OTP is {}, thanks", "492817"),
    ("write to {} now", "josé@example.org"),
    ("stripe {} ok", "rk_" + "live_" + "a1B2c3D4e5F6g7H8"),
]
PRIVATE += [
    (template, "Kite7-river")
    for template in (
        'password: str = "{}"',
        'os.environ["MAIL_PASSWORD"] = "{}"',
        'passwd := "{}"',
        "JWT_SECRET_PROD={}",
        "SEARCH_KEY={}",
        "tool --password {} --verbose",
        "curl -s -u admin:{} https://x.test",
        "mysqldump -u root -p{} shop",
        "- name: DB_PASSWORD\n  value: {}",
        "<password>{}</password>",
        "CREATE USER a WITH PASSWORD '{}';",
        "**Password:** {}",
        "- **Password**: `{}`",
        "Authorization: ApiKey {}",
        "The new Wi-Fi password, as of today, is {}.",
        "id,user,password,age\n1,ann,{},30",
        "| user | password |\n|---|---|\n| ann | {} |",
        "INSERT INTO users (name, password) VALUES ('a, b', '{}');",
        '{{"value": "{}", "name": "ADMIN_PASSWORD"}}',
        "Log in with ann / {}",
        "app:{}@tcp(db:3306)/orders",
        "net user backup {} /add",
        'find(By.ID, "passwd").send_keys("{}")',
        '{{"secret": {{"value": "{}"}}}}',
        "secrets:\n  db: {}",
        "ipmitool -U root -P {} power on",
        "new PDO($dsn, 'root', '{}');",
        "Twoje hasło to {}",
        "密碼\uff1a{}。",
        "connect(user=me, password='{}', port=1)",
        "password:\n  {}",
        "Sign in as ann and {}",
        "my pass is {}",
        "user ann pass {}",
        "Reset it to {} (the password)",
        "What is your password?\nUser: {}",
        '["mysql", "-u", "ann", "-p", "{}"]',
        '["curl", "-u", "ann:{}"]',
        '{{"Value":"{}","Type":"SecureString","Name":"/prod/db/password"}}',
        "AUTH default {}",
        "user   password     last seen\n----   --------     ---------\nann    {}  2 May",
        "  user     password\n0  ann  {}",
        "password,user\n{},ann",
    )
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
    for text in (wrapped, json.dumps({"body": wrapped})):
        result = redact(text)
        assert json.loads(result) != json.loads(text)
        assert not any(word in result for word in re.findall(r"[A-Za-z0-9]{5,}", value))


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
        "def check_password(user: str, password: str = None) -> bool:",
        "login(user=user, password=password, token=get_token(user))",
        "PASSWORD=$DB_PASSWORD API_KEY=${API_KEY} secret: <your secret>",
        "password_file = /run/secrets/db1, token_type: bearer, passenger: Ann2024x",
        "Reset your password at https://example.com/reset1 within 24h.",
        "we pass `dtype=self.dtype` on; annual pass: $300",
        '{"key": "order_total", "next_page_token": "a1B2c3D4e5F6", "password": null}',
        "git@ is no address; mkdir -p build1; commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "The secret is patience. My password is incorrect. The password is case sensitive.",
        "columns = ('password', 'username'); git push -u origin:main2024",
        'password = self.cleaned_data["password1"]',
        "the login code in auth.py line 1234",
        "Forgot your password? Call 555. The first pass is O(n), so pass Float64Array.",
        '[{"value": "W2378156", "name": "order"}, {"name": "password"}]',
        "name   password   order\nann    required   W2378156",
        "def log_in(password: Optional[str]):",
        "Use the --password option, or --password PASSWORD",
        "confirmation code 482913, zip code 94107, error code 500123, the code is 404",
        "mkdir -p results2024; docker run -u app -p 8080:80 web; ssh -p 2222 host; ls -a build",
        "docker run -u 1000:1000 web; sort -k 2 a.txt; grep -c orders2024 log; mysql -P 3306 -p",
        'sqlite3.connect("orders2024"); connect(host, database="orders2024")',
        "see the [API keys dashboard](https://example.com/wiki/Special:Keys2)",
        '{"keys": ["order_2024_01", "W2378156"], "codes": ["482913"], "answer": "Orchid2024"}',
        "GET /tokens/3f2b8c1e-7a4d-4e9b-8c55-0d1e2f3a4b5c, author('Ann', 'report2024')",
    ],
)
def test_ordinary_text_is_kept(text):
    assert redact(text) == text


FORMS = [form for _, form in forms(Path(__file__).parent / "data" / "secret_forms.txt")]


@pytest.mark.parametrize("form", FORMS, ids=range(len(FORMS)))
def test_no_part_of_a_secret_is_left(form):
    assert is_removed(form, random.Random(form))


def test_a_secret_that_is_half_masked_does_not_count_as_removed():
    assert not is_removed("pwd=«WORD» and then «d2»", random.Random(0))


def test_placeholders_count_values_and_say_nothing_about_them():
    assert redact("a@x.org b@x.org a@x.org") == "[EMAIL_0001] [EMAIL_0002] [EMAIL_0001]"
    assert redact("pin: 1234") == redact("pin: 9876") == "pin: [SECRET_0001]"
    assert redact("[EMAIL_0001] b@x.org") == "[EMAIL_0001] [EMAIL_0002]"
    assert without_suffixes("to [EMAIL_0002]") == "to [EMAIL]"


def test_a_changed_run_keeps_the_placeholders_of_the_original():
    changed = redact_together(["[EMAIL_0001] b@x.org c@x.org"], earlier=["a@x.org b@x.org"])
    assert changed == ["[EMAIL_0001] [EMAIL_0002] [EMAIL_0003]"]


def test_the_new_password_goes_with_the_old():
    assert (
        redact("Old PIN: 1234, new one: 9876") == "Old PIN: [SECRET_0001], new one: [SECRET_0002]"
    )


def test_numbers_in_json_become_strings():
    inner = json.dumps({"cvv": 123, "n": 1})
    result = json.loads(redact(json.dumps({"cards": [4111111111111111], "body": inner})))
    assert result["cards"] == ["[CARD_0001]"]
    assert json.loads(result["body"]) == {"cvv": "[SECRET_0001]", "n": 1}


PIECES = [template.format(value) for template, value in PRIVATE] + [*"\\\"'\n:=,é\b", "password"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=5).map(" ".join)


@settings(deadline=None, derandomize=True)
@given(st.dictionaries(TEXTS, TEXTS | st.integers() | st.lists(TEXTS, max_size=2), max_size=3))
def test_json_stays_json_and_a_second_pass_changes_nothing(data):
    result = redact(json.dumps(data))
    assert isinstance(json.loads(result), dict)
    assert redact(result) == result


def test_the_cache_is_bounded_and_holds_no_text():
    redact_together([f"password: hunter{number}" for number in range(5000)])
    assert 0 < len(scanning._cache) <= 4096
    assert "hunter" not in repr(scanning._cache)


def test_a_named_secret_is_also_removed_where_it_has_no_name():
    bare, named = redact_together(["login('mia', 'tr0ub4dor')", '{"password": "tr0ub4dor"}'])
    assert bare == f"login('mia', '{json.loads(named)['password']}')"
    assert "tr0ub4dor" not in bare


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "a.",
        "a@",
        "1",
        "1 ",
        "+1",
        "://a:",
        "eyJ-",
        "sk-",
        "token='",
        "a/",
        "\ud800",
        "\\",
        "pwd=",
        "a,pwd\n",
        "key",
        "cookie:a=",
        "mysql -p-",
        " -p'",
        ' -p"a',
        " -u a:",
        "auth('",
        "pins:1111,",
        "password is ",
        ":5432:a:a",
        "a  pwd\n",
    ],
)
def test_long_repetitive_text_is_handled(unit):
    """Any of these would take minutes with a pattern that is quadratic."""
    assert redact(unit * (100_000 // len(unit)) + " a@example.com").endswith("]")
