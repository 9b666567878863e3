"""The file itself: styles, script and data, under a policy that lets nothing else load or run."""

import json
from base64 import b64encode
from collections.abc import Iterable, Iterator
from hashlib import sha256
from pathlib import Path
from string import Template

_ASSETS = Path(__file__).with_name("assets")
_STYLES = ("theme", "layout", "run")
# Joined into one module, so each may use what those before it declare.
_SCRIPTS = ("dom", "list", "runs", "verdict", "step", "waterfall", "overviews", "main")


def data_block(name: str, value: object) -> str:
    """JSON that the browser does not run. With no "<" in it, no text can end the block."""
    text = json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    return f'<script type="application/json" id="{name}">{text}</script>\n'


def document(blocks: Iterable[str]) -> Iterator[str]:
    style = "".join(_asset(f"{name}.css") for name in _STYLES)
    script = "".join(_asset(f"{name}.js") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    yield Template(_asset("page.html")).substitute(policy=policy, style=style)
    yield from blocks
    yield f'<script type="module">{script}</script>\n</body>\n</html>\n'


def static_page(title: str, body: str, stylesheet: str) -> str:
    """A page with no script. `title` and `body` are HTML."""
    style = _asset("theme.css") + _asset(f"{stylesheet}.css")
    policy = f"default-src 'none'; style-src {_hash(style)}; img-src data:"
    return (
        f'<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">\n<title>{title}</title>\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f'<link rel="icon" href="data:,">\n<style>{style}</style>\n<main>\n{body}\n</main>\n'
    )


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
