"""What a name, such as `DB_PASS` or `clientSecret`, says about the value beside it."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import lru_cache


class Level(Enum):
    PASSWORD = auto()  # Any value is a secret, even a plain word.
    LIKELY = auto()  # A value is, unless it reads as words or code.
    POSSIBLE = auto()  # Only a value that looks generated is.
    CODE = auto()  # A few digits are.
    PERSONAL = auto()


PAD = "\u02bc"  # Fills the place of a JSON escape. It counts as a letter.

_PASSWORD_WORDS = (
    "password passwd passphrase passcode passwort kennwort wachtwoord contrasena senha motdepasse "
    "haslo heslo sifre parola losenord adgangskode passord salasana jelszo sandi"
).split()
_NON_ASCII_WORDS = (
    "contraseña,hasło,lösenord,şifre,jelszó,пароль,κωδικός,密码,密碼,口令,密钥,金鑰,"
    "パスワード,暗証番号,비밀번호,סיסמה,पासवर्ड,รหัสผ่าน,mật khẩu,كلمة المرور,كلمة السر"
).split(",")
_NON_ASCII_CODES = (
    "验证码,驗證碼,安全码,認証コード,確認コード,인증번호,код подтверждения,пин-код,"
    "bestätigungscode,código de verificación,código de verificação,código de seguridad,"
    "code de vérification"
).split(",")
_NON_ASCII_FORMS = [
    form
    for word in (*_NON_ASCII_WORDS, *_NON_ASCII_CODES)
    for form in dict.fromkeys((word, word.capitalize(), word.upper()))
]
_NON_ASCII_NAME = re.compile(
    "|".join("".join(f"{letter}{PAD}{{0,12}}+" for letter in form) for form in _NON_ASCII_FORMS)
)
# One letter of each, which is several times as quick to look for.
_NON_ASCII_LETTER = re.compile(f"[{''.join(sorted(set(map(max, _NON_ASCII_FORMS))))}]")

# Every name below holds one of these.
STEMS = frozenset(
    "pass pw psk secret token key cred auth sig salt sess cookie pin cvv cvc otp code clave appid "
    "credential answer phrase mnemonic ssn dob birth phone mobile number".split()
) | {word for word in _PASSWORD_WORDS if not word.startswith("pass")}

_KEY_USES = (
    "api|access|secret|private|account|signing|encryption|license|licence|master|auth|app|client"
    "|subscription|service|shared|consumer|admin|session|hmac|aes|ssh|deploy|storage|recovery"
)
_CODE_USES = (
    "security|verification|access|auth|authentication|authenticator|recovery|time|mfa|fa|factor"
    "|backup|login|sms|reset|unlock|door|gate|alarm|pairing|digit"
)
# Common words, which end a name only after one of these.
_QUALIFIERS = {
    "code": (*_CODE_USES.split("|"), "pass", "pin", "otp", "cvv", "cvc"),
    "number": ("phone", "mobile", "passport", "account", "routing", "card", "security", "pin"),
    "answer": ("security", "secret"),
}
_LAST_WORDS = frozenset("key keys code codes number birth passe answer phrase".split())
_OTHER_KEYS = "public|pub|primary|foreign|partition|sort|cache|idempotency|object|row|s3|issue|hot"
# Matched against the name's words, in lower case with a space between. The first that fits counts.
_LEVELS = [
    (level, re.compile(pattern))
    for level, pattern in (
        (None, rf"\b(?:(?:{_OTHER_KEYS}) ?key|(?:page|next|max|eos|bos|pad|unk) token)\b"),
        (
            Level.PASSWORD,
            rf"(?:{'|'.join(_PASSWORD_WORDS)}|\bde passe|secret|(?:api|secret) ?key)(?: \d+)?$",
        ),
        (
            Level.PASSWORD,
            r"\b(?:(?:security|secret) answer|(?:pass|seed|recovery|secret) phrase|mnemonic"
            r"|key material)$",
        ),
        (Level.CODE, r"\b(?:pin|cv[vc]|t?otp)(?: code| number| 2)?$"),
        (Level.CODE, rf"\b(?:{_CODE_USES}) codes?$"),
        (
            Level.PERSONAL,
            r"\b(?:ssn|dob|of birth|birth ?date|(?:\w*phone|mobile|passport)(?: ?number| no)?"
            r"|(?:account|routing|card|security) ?number)$",
        ),
        (
            Level.LIKELY,
            rf"{'|'.join(_PASSWORD_WORDS)}|secrets?\b|token\b|\b(?:api|access|auth) tokens$"
            r"|pwd?\b|(?<!by)(?<!com)pass$|\wauth$"
            rf"|\b(?:psk|credentials?|creds|clave|sig)\b|(?:{_KEY_USES}) ?keys?\b",
        ),
        (
            Level.POSSIBLE,
            r"\b(?:keys?|tokens|salt|signature|cookie)\b|(?:auth|key|appid|sess(?:ion)?(?: ?id)?)$",
        ),
    )
]
_ANY_STEM = re.compile(
    "|".join(sorted(stem for stem in STEMS if not any(s in stem for s in STEMS - {stem})))
)
# `password_file` and `token_type` are about a secret, and hold none.
_ABOUT = re.compile(
    r"(?<!session) (?:id|file|filename|path|dir|url|uri|endpoint|name|names|type|length|len|size"
    r"|count|limit|policy|field|label|hint|prompt|error|errors|message|expiry|expires|ttl|timeout"
    r"|at|date|time|index|ref|arn|env|header|prefix|format|pattern|regex|form|view|class|method"
    r"|algorithm|mode|usage|enabled|required|template|stdin|py|html|txt|json)$"
)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_NAME_PART = re.compile(r"[A-Za-z0-9_-]{0,60}+")
_USER_BEFORE = re.compile(r"\b(?:[Uu]ser(?:name)?|[Ll]ogin):? (?:is )?\S++ (?:and )?$")
_WORD_BEFORE = re.compile(r"[A-Za-z]{2,14}$")


def can_be_name(lowered: str, at: int, stem: str) -> bool:
    """A quick test, before `level_at`, of the stem that begins at `at`."""
    if (words := _QUALIFIERS.get(stem)) is None:
        return stem in STEMS
    return lowered.endswith(words, 0, at) or lowered.endswith(words, 0, max(at - 1, 0))


def find_all(text: str) -> Iterator[tuple[int, int, Level]]:
    """The start, end and level of each name in a short text."""
    lowered, end = text.encode("ascii", "replace").lower().decode(), 0
    while stem := _ANY_STEM.search(lowered, end):
        end = stem.end()
        if can_be_name(lowered, stem.start(), stem[0]):
            start, end = around(text, stem.start())
            if level := level_at(text, start, end):
                yield start, end, level
    yield from non_ascii(text)


def around(text: str, at: int) -> tuple[int, int]:
    """The start and end of the name that has a character at `at`."""
    before, after = _NAME_PART.match(text[max(at - 60, 0) : at][::-1]), _NAME_PART.match(text, at)
    return at - (before.end() if before else 0), after.end() if after else at


def level_at(text: str, start: int, end: int) -> Level | None:
    name = text[start:end]
    if name == "pass" and text.startswith(" ", end):
        is_noun = text.startswith((" =", " is ", " was "), end)
        if not is_noun and not _USER_BEFORE.search(text, max(start - 60, 0), start):
            return None
    # "API key" and "card number" are names too.
    if name.lower() in _LAST_WORDS and text[start - 1 : start] in " .":
        before = _WORD_BEFORE.search(text, max(start - 15, 0), max(start - 1, 0))
        name = f"{before[0]} {name}" if before else name
    return _level(name)


def non_ascii(text: str) -> Iterator[tuple[int, int, Level]]:
    """The start, end and level of each name that has a letter outside ASCII."""
    if not text.isascii() and _NON_ASCII_LETTER.search(text):
        for name in _NON_ASCII_NAME.finditer(text):
            is_code = name[0].replace(PAD, "").lower() in _NON_ASCII_CODES
            yield *name.span(), Level.CODE if is_code else Level.PASSWORD


@lru_cache(2048)
def _level(name: str) -> Level | None:
    words = " ".join(_WORD.findall(name)).lower()
    level = next((level for level, pattern in _LEVELS if pattern.search(words)), None)
    if level is None or (level in (Level.LIKELY, Level.POSSIBLE) and _ABOUT.search(words)):
        return None
    is_variable = name.isupper() and "_" in name
    if is_variable and words.endswith((" pass", " pwd", " pw")):
        return Level.PASSWORD
    return Level.LIKELY if level is Level.POSSIBLE and is_variable else level
