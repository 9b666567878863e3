"""From the body of a request to what it holds, within the limit on its size."""

import gzip
import io
import zlib

from otel_attribution._internal.errors import AttributionError
from otel_attribution.gateway.errors import Reason, RefusalError
from otel_attribution.gateway.wire import WireSpan, split_request
from otel_attribution.otlp import spans_from_json, spans_to_proto
from otel_attribution.otlp.client import PROTOBUF
from otel_attribution.otlp.errors import UnknownEnumError

JSON = "application/json"


def _gunzip(body: bytes, most_bytes: int) -> bytes:
    with gzip.GzipFile(fileobj=io.BytesIO(body)) as stream:
        return stream.read(most_bytes)


def _inflate(body: bytes, most_bytes: int) -> bytes:
    stream = zlib.decompressobj()
    plain = stream.decompress(body, most_bytes)
    if len(plain) < most_bytes and not stream.eof:
        raise EOFError
    return plain


_DECOMPRESSORS = {"gzip": _gunzip, "deflate": _inflate}


def check_format(content_type: str, encoding: str) -> None:
    if content_type not in (PROTOBUF, JSON):
        raise RefusalError(Reason.UNSUPPORTED, f"set Content-Type to {PROTOBUF} or {JSON}")
    if encoding not in ("", "identity", *_DECOMPRESSORS):
        raise RefusalError(Reason.UNSUPPORTED, "compress with gzip or deflate, or not at all")


def check_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise RefusalError(
            Reason.TOO_LARGE,
            f"the request is over {max_bytes} bytes; send smaller batches, or raise "
            "--max-request-bytes",
        )


def decompressed(body: bytes, encoding: str, max_bytes: int) -> bytes:
    """Stops at the limit, however far the rest would expand."""
    if decompress := _DECOMPRESSORS.get(encoding):
        try:
            body = decompress(body, max_bytes + 1)
        except (OSError, EOFError, zlib.error):
            problem = f"the body is not valid {encoding}; check Content-Encoding"
            raise RefusalError(Reason.BAD_DATA, problem) from None
    check_size(len(body), max_bytes)
    return body


def spans_of(body: bytes, content_type: str) -> list[WireSpan]:
    try:
        if content_type == JSON and body:
            body = spans_to_proto(spans_from_json(body))
        return split_request(body)
    except UnknownEnumError as error:
        # A file's reader goes on with the default, but we would forward an error as a success.
        problem = f"{error.cause}; OTLP/JSON takes an enum's number"
        raise RefusalError(Reason.BAD_DATA, problem) from None
    except AttributionError as error:
        raise RefusalError(Reason.BAD_DATA, str(error)) from None
