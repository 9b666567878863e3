"""Text that UTF-8 can encode. One lone surrogate fails a tokenizer, or an exporter's whole batch.

Text is repaired where it enters the analysis and where it is exported. Code that only hashes or
counts bytes encodes with `errors="replace"`, since parsing JSON can make new lone surrogates.
"""


def repair_surrogates(text: str) -> str:
    """Join the halves of a surrogate pair, and replace a lone half with U+FFFD."""
    if text.isascii():
        return text
    try:
        text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text


def truncate_utf8(text: str, max_bytes: int) -> str:
    """Repaired, and cut between two characters."""
    return repair_surrogates(text).encode()[:max_bytes].decode(errors="ignore")
