"""The tools offered to a model, in any vendor's shape. Equal ones are read once, and shared."""

from functools import lru_cache
from typing import Any

from otel_attribution.ingest.text import clip
from otel_attribution.ingest.values import (
    OBJECT,
    as_list,
    as_name,
    as_object,
    as_text,
    first,
    parsed,
)
from otel_attribution.schemas.steps import ToolDefinition

_CACHED_LIST_CHARACTERS = 2**17
_DEFINITION_LIMIT = 2**14  # Characters. A longer definition loses its schema.
_DESCRIPTION_LIMIT = 1000
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")


def read_tools(definitions: Any) -> tuple[ToolDefinition, ...]:
    """From a list of tools' definitions or names, as JSON or as data."""
    if isinstance(definitions, str):
        is_cacheable = len(definitions) <= _CACHED_LIST_CHARACTERS
    else:
        definitions = tuple(as_list(definitions))
        is_cacheable = all(isinstance(tool, str) for tool in definitions) and (
            sum(map(len, definitions)) <= _CACHED_LIST_CHARACTERS
        )
    return _cached_list(definitions) if is_cacheable else _read_list(definitions)


def described_tool(name: Any, description: Any, schema: Any = None) -> tuple[ToolDefinition, ...]:
    """What a tool's own span says of it."""
    texts = (
        value if isinstance(value, str) and len(value) <= _DEFINITION_LIMIT else None
        for value in (name, description, schema)
    )
    return _described_tool(*texts) if description or schema else ()


@lru_cache(maxsize=256)
def _described_tool(
    name: str | None, description: str | None, schema: str | None
) -> tuple[ToolDefinition, ...]:
    parameters = as_object(schema)
    # Some frameworks record only the properties, which do not say what is required.
    is_schema = parameters.get("type") == "object" and "properties" in parameters
    tool = _read_tool(
        {"name": name, "description": description, "parameters": parameters if is_schema else None}
    )
    return (tool,) if tool else ()


def _read_list(definitions: Any) -> tuple[ToolDefinition, ...]:
    return tuple(filter(None, map(_shared_tool, as_list(definitions))))


def _shared_tool(tool: Any) -> ToolDefinition | None:
    text = as_text(tool) if isinstance(tool, (str, *OBJECT)) else None
    if text and len(text) <= _DEFINITION_LIMIT:
        return _cached_tool(text)
    whole = _read_tool(tool)
    return whole and ToolDefinition(whole.name, whole.description)


def _read_tool(tool: Any) -> ToolDefinition | None:
    tool = parsed(tool)
    if not isinstance(tool, OBJECT):
        tool = {"name": tool}
    tool = as_object(first(tool, "function", "toolSpec", "data")) or tool
    if (name := as_name(tool.get("name"))) is None:
        return None
    description = as_text(tool.get("description"))
    schema = as_object(first(tool, *_SCHEMA_KEYS))
    schema = as_object(schema.get("json")) or schema  # Bedrock wraps it.
    return ToolDefinition(
        name, clip(description, _DESCRIPTION_LIMIT) if description else None, schema or None
    )


# An agent offers the same tools in every call.
_cached_list = lru_cache(maxsize=32)(_read_list)
_cached_tool = lru_cache(maxsize=512)(_read_tool)
