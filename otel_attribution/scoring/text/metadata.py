"""The fields of a result that describe the call, and differ each time even if the data does not."""

import re

_EDGE = 300  # In characters. Further in, such a field belongs to the data.
_FIELD = re.compile(
    r"""(["'])(?:x-)?(?:
        (?:request|req|trace|correlation)[_-]?id | timestamp | (?:server|request)_?time
      | (?:fetched|retrieved|generated|checked|served|queried)_?at | as_?of
      | took(?:_?ms)? | elapsed\w{0,10} | duration_?ms
      | (?:response|search|query|execution|processing)_?time\w{0,8}
    )\1:\ ?(?:["'][^"']*["']|[\d.e-]+)""",
    re.IGNORECASE | re.VERBOSE,
)


def without_metadata(text: str) -> str:
    """For comparing results. One that holds nothing else, as a clock's does, stays whole."""
    if not text.startswith("{"):
        return text
    if len(text) <= 2 * _EDGE:
        rest = _FIELD.sub("", text)
    else:
        rest = _FIELD.sub("", text[:_EDGE]) + text[_EDGE:-_EDGE] + _FIELD.sub("", text[-_EDGE:])
    return rest if ":" in rest else text
