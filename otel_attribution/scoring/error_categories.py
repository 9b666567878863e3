"""The category of an error, from its type and its message."""

import re
from functools import lru_cache

from otel_attribution.schemas.steps import Step

NOT_FOUND = "Resource Not Found"
# A tool that turns a request down says why in its own words, which no pattern here knows.
REFUSED = "Tool Selection Errors"
# A service was down, slow or closed to the agent, and the agent could not have known.
OUTAGES = frozenset({"Rate Limiting", "Timeout Issues", "Authentication Errors", "Service Errors"})
BUG = "Tool Definition Issues"
MESSAGE_LIMIT = 400

_FORMATTING = "Formatting Errors"
# By category: its words in lower case. Error types and protocols are English in every locale.
_WORDS = {
    "Rate Limiting": r"rate.?limit|too many requests|throttl|quota(?!t)|resource.?exhausted",
    "Timeout Issues": r"timed?.?out|deadline.?exceeded",
    "Authentication Errors": (
        r"unauthori|authenticat|forbidden|permission|api.?key|access.?denied|credential"
        r"|token (?:has |is )?expired"
    ),
    "Context Handling Failures": r"context.?(?:length|window)|prompt is too long",
    "Resource Abuse": (
        r"recursion.?(?:limit|error)|max(?:imum)?.?(?:turns|steps|iter)|usagelimit|callslimit"
    ),
    "Environment Setup Errors": r"modulenotfound|importerror|no module|command not found",
    "Resource Exhaustion": r"memoryerror|out.?of.?memory|no space left",
    "Service Errors": (
        r"^(?!.*\b(?:seat|item|product|room|slot|flight|date|(?:user)?name)s?\b).*unavailable"
        r"|\bdown\b(?! (?!for|due|right|at|since|and|or|now|please)\w)"
        r"|connect(?:ion|error|exception)|econn|overloaded|unreachable|bad gateway"
        r"|server.?error|internal.?error|try again later"
    ),
    NOT_FOUND: r"not.?found|no such|does(?: not|n't) exist|keyerror|unknown (?:column|table)",
    _FORMATTING: (
        r"validation|invalid|decode|pars(?:e|ing)|syntax|typeerror|indentation|malformed|quotation"
        r"|unterminated|unexpected (?:token|eof|end)|missing.{0,30}(?:argument|parameter|field)"
    ),
    # A fault in code, which is the tool's unless the model wrote that code.
    BUG: (
        r"zerodivision|division by zero|(?:attribute|index|name|unboundlocal|assertion|reference"
        r"|range|overflow|notimplemented)error|null(?:pointer|reference)|outof(?:bounds|range)"
        r"|nil pointer|arithmeticexception|dividebyzero"
    ),
}
_STATUSES = {
    "Rate Limiting": "429",
    "Timeout Issues": "408|504",
    "Authentication Errors": "40[13]",
    "Service Errors": "50[0-3]|529",
    NOT_FOUND: "404",
    _FORMATTING: "400|422",
}
# These go on to name an argument, which may be called `timeout` or `permission`.
_BAD_ARGUMENT = r"validation errors? for|zoderror|(?:keyword|positional) argument|required property"
# And these a key, a path or an attribute.
_TYPES = {
    NOT_FOUND: r"^(?:key|filenotfound)error\b",
    BUG: r"^(?:attribute|name|index|unboundlocal)error\b|unsupported operand|'nonetype' object",
}
_ID_OR_AMOUNT = re.compile(
    r"(?:[#$]|\b(?:order|invoice|ticket|item|user|id|line|row|under|over|than|least|most) )\d+"
    r"|\b(?!http|status|code|error|return|answer|respon|got|receiv|with\b|a\b)[a-z]+ [45]00\b"
    r"(?! error)"
)
# The first match wins. Statuses come last, since a number may be an id; each has three digits.
_PATTERNS = [(_FORMATTING, re.compile(_BAD_ARGUMENT))]
_PATTERNS += [(name, re.compile(types)) for name, types in _TYPES.items()]
_PATTERNS += [(name, re.compile(words)) for name, words in _WORDS.items()]
_PATTERNS += [(name, re.compile(rf"(?:{s})(?<![\w-]...)\b")) for name, s in _STATUSES.items()]
_TRACEBACK = "Traceback (most recent call last)"


def error_text(step: Step) -> str:
    """A traceback names its error last, and quotes code before that."""
    text = step.error_message or step.output or ""
    if _TRACEBACK in text[:MESSAGE_LIMIT]:
        lines = text[-MESSAGE_LIMIT:].splitlines()
        text = next((line for line in reversed(lines) if "Error" in line), text)
    return text[:MESSAGE_LIMIT]


def known_category(step: Step) -> str | None:
    return _category(error_text(step))


@lru_cache(256)
def _category(message: str) -> str | None:
    # Lowering is far quicker than patterns that ignore case.
    message = _ID_OR_AMOUNT.sub("", message.lower())
    return next((name for name, words in _PATTERNS if words.search(message)), None)
