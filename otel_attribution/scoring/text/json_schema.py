"""Check a tool's arguments against the common part of JSON Schema. In doubt they are valid."""

from collections.abc import Mapping
from typing import Any

from otel_attribution.ingest.values import as_list, as_number, parsed

_DEEPEST = 6
_MOST_ITEMS = 20
_TYPES: dict[str, type | tuple[type, ...]] = {
    "object": dict,
    "array": list,
    "string": (str, int, float),
    "boolean": bool,
    "null": type(None),
}


def violation(value: Any, schema: Any, name: str = "its arguments", depth: int = 0) -> str | None:
    """The first fault, as what a call did. It names only what the schema names, never a value."""
    if not isinstance(schema, Mapping) or depth > _DEEPEST or value is None:
        return None
    if isinstance(options := schema.get("anyOf") or schema.get("oneOf"), list):
        typed = [each for each in options if each != {"type": "null"}]
        faults = [violation(value, each, name, depth + 1) for each in typed]
        return faults[0] if faults and all(faults) else None
    types = schema.get("type")
    types = types if isinstance(types, list) else [types]
    if not any(_has_type(value, str(each).lower()) for each in types):
        return f"gave {name} the wrong type"
    allowed = as_list(schema.get("enum"))
    if allowed and value not in allowed and str(value) not in map(str, allowed):
        return f"gave {name} a value that is not allowed"
    if (number := as_number(value)) is not None:
        least, most = as_number(schema.get("minimum")), as_number(schema.get("maximum"))
        if (least is not None and number < least) or (most is not None and number > most):
            return f"gave {name} a value out of range"
    if isinstance(value, list):
        items = (
            violation(each, schema.get("items"), name, depth + 1) for each in value[:_MOST_ITEMS]
        )
        return next(filter(None, items), None)
    return _object_violation(value, schema, depth) if isinstance(value, dict) else None


def _has_type(value: Any, name: str) -> bool:
    """Frameworks convert "5" to 5, "true" to true, and JSON in a string to data."""
    if name in ("number", "integer"):
        number = as_number(value)
        return number is not None and (name == "number" or number.is_integer())
    if name == "boolean" and str(value).lower() in ("true", "false", "0", "1"):
        return True
    return name not in _TYPES or any(isinstance(v, _TYPES[name]) for v in (value, parsed(value)))


def _object_violation(value: dict[str, Any], schema: Mapping[str, Any], depth: int) -> str | None:
    properties, required = schema.get("properties"), schema.get("required")
    properties = properties if isinstance(properties, Mapping) else {}
    for name in required if isinstance(required, list) else ():
        own = properties.get(name) if isinstance(name, str) else None
        has_default = isinstance(own, Mapping) and "default" in own
        if isinstance(name, str) and name not in value and not has_default:
            return f"left out {name}"
    is_closed = schema.get("additionalProperties") is False and "patternProperties" not in schema
    if is_closed and value.keys() - properties.keys():
        return "passed an unknown argument"
    faults = (violation(value.get(name), own, name, depth + 1) for name, own in properties.items())
    return next(filter(None, faults), None)
