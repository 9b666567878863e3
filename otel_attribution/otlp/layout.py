"""What the JSON and protobuf writers share: the grouping of spans, and what OTLP can hold."""

from collections.abc import Iterable

from otel_attribution.otlp.fields import REMOTE_PARENT
from otel_attribution.schemas.span import Resource, Scope, Span

ScopeSpans = tuple[Scope, list[Span]]
INT64 = range(-(2**63), 2**63)


def by_resource_and_scope(spans: Iterable[Span]) -> list[tuple[Resource, list[ScopeSpans]]]:
    groups: dict[str, tuple[Resource, dict[str, ScopeSpans]]] = {}
    # Holding the object keeps its id from being reused.
    keys: dict[int, tuple[str, Resource | Scope]] = {}

    def key(owner: Resource | Scope) -> str:
        # Unlike ==, repr tells 1 from 1.0 and True, and finds NaN equal to itself.
        if id(owner) not in keys:
            keys[id(owner)] = repr(owner), owner
        return keys[id(owner)][0]

    for span in spans:
        _, scopes = groups.setdefault(key(span.resource), (span.resource, {}))
        scopes.setdefault(key(span.scope), (span.scope, []))[1].append(span)
    return [(resource, list(scopes.values())) for resource, scopes in groups.values()]


def span_flags(span: Span) -> int:
    return span.flags | REMOTE_PARENT if span.parent_is_remote else span.flags
