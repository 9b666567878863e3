"""Secrets known by their own form: vendors' keys, signed tokens, and anything long and random."""

import re
from collections.abc import Iterator

from otel_attribution._internal.redaction import values
from otel_attribution._internal.redaction.findings import Finding

_PREFIXES = (
    r"sk[-_]|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|xox[a-z]-"
    r"|xapp-|hf_|gsk_|xai-|pplx-|npm_|pypi-|AIza|ya29\.|SG\.|GOCSPX-|shp(?:at|ca|pa|ss)_|do[opr]_v1_"
    r"|sq0[a-z]{3}-|hv[sb]\.|r8_|tvly-|lsv2_|gl(?:sa|c)_|nvapi-|pcsk_|sbp_|sntry[su]_|ntn_|ATATT"
    r"|AGE-SECRET-KEY-|dp\.(?:pt|st)\.|tskey-|pscale_|rubygems_|figd_|fc-|PMAK-|NRAK-|pul-"
    r"|xkeysib-|dckr_pat_|fw_|ppa_|waka_|csk-|jina_|phx_|lin_api_|rnd_|nfp_|sgp_|e2b_|bkua_"
)
_KNOWN = re.compile(
    rf"(?<![A-Za-z0-9])(?:(?:{_PREFIXES})(?P<body>[\w-]{{16,}}+(?:\.[\w-]{{16,}}+)*+)"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}|LTAI\w{16,20}|pat\w{14}\.[0-9a-f]{64}"
    r"|(?:dapi|SK|key-)[0-9a-f]{32}|[0-9a-f]{32}-us[0-9]{1,2}\b"
    r"|(?<![\w-])eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*[\w-]"
    r"|(?:[a-z]{1,12}_)?(?:api|key|pat|secret|token|live)_(?=[A-Za-z]{0,20}[0-9])[A-Za-z0-9]{24,}+)",
    re.ASCII,
)
_PIECE = re.compile(r"[A-Za-z0-9][\w+/-]{31,}+={0,2}", re.ASCII)
_PATH_PART = re.compile(r"[\w+-]{32,}+", re.ASCII)
_PATH = re.compile(r"/[a-z]{4,20}[/_-]|^[a-z]{3,20}/|[_-][A-Za-z][a-z]{3,20}[_-]")
_PUBLIC_ID = re.compile(r"(?:chatcmpl|call|toolu|msg|req|resp|run|sha\d+)[_-]")
_KEY_CHARACTERS = bytes(
    ord("k" if chr(code).isalnum() or chr(code) in "+/=_.-" else " ") for code in range(256)
)
_SHORTEST = b"k" * 20
_is_phrase = re.compile(r"(?:[A-Z]?[a-z]{2,}+[_.-]?|[A-Z]{2,}+(?:[_.-]|$))++").fullmatch
_DIGIT = re.compile(r"[0-9]")


def find(text: str, ascii_text: bytes) -> Iterator[Finding]:
    marks, end = ascii_text.translate(_KEY_CHARACTERS) + b" ", 0
    while (start := marks.find(_SHORTEST, end)) >= 0:
        end = marks.find(b" ", start)
        word = text[start:end]
        if word.islower() and not _DIGIT.search(word):
            continue
        for match in _KNOWN.finditer(text, start, end):
            if not match["body"] or not _is_phrase(match["body"]):
                yield Finding(*match.span())
        for match in _PIECE.finditer(text, start, end):
            is_path = len(match[0]) < 200 and _PATH.search(match[0])
            for part in _PATH_PART.finditer(text, *match.span()) if is_path else [match]:
                if values.looks_random(part[0]) and not _PUBLIC_ID.match(part[0]):
                    yield Finding(*part.span())
