"""A function's arguments and result, which tracing decorators and callbacks record as they are."""

from collections.abc import Mapping
from typing import Any

from otel_attribution.ingest.dialects.messages import Prompt, content_text, joined
from otel_attribution.ingest.dialects.span_fields import SpanFields, is_chat
from otel_attribution.ingest.dialects.tool_definitions import read_tools
from otel_attribution.ingest.dialects.usage import token_counts
from otel_attribution.ingest.values import as_list, as_object, as_text, first, is_cut, parsed
from otel_attribution.schemas.steps import StepKind

_PROMPT_KEYS = ("messages", "contents", "input", "prompt")
_INSTRUCTION_KEYS = ("system", "instructions", "system_prompt")
_REASON_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason")
_MESSAGE_TYPES = ("ai", "AIMessageChunk", "message", "function_call", "constructor")


def read_values(fields: SpanFields, inputs: Any, outputs: Any) -> None:
    """Fill the content that `fields` lacks, as suits its kind."""
    inputs = own_value(inputs)
    if fields.kind is StepKind.LLM:
        if fields.prompt is None:
            _read_request(fields, parsed(inputs))
        if fields.reply is None and fields.output is None:
            _read_response(fields, parsed(outputs))
    elif fields.kind in (StepKind.TOOL, StepKind.RETRIEVAL, StepKind.GUARDRAIL):
        if fields.arguments is None:
            fields.arguments = inputs
        if fields.output is None and fields.kind is StepKind.RETRIEVAL:
            read_documents(fields, outputs)
        if fields.output is None:
            fields.output = content_text(outputs)
    elif fields.prompt is None and fields.reply is None and fields.output is None:
        arguments = list(as_object(inputs).values())
        is_lone_text = len(arguments) == 1 and isinstance(arguments[0], str)
        fields.set_task_and_answer(arguments[0] if is_lone_text else inputs, outputs)


def own_value(value: Any) -> Any:
    """A call's own input or output, without the callback's or decorator's other arguments."""
    envelope = as_object(value)
    if "kwargs" not in envelope or "lc" in envelope:  # The latter is a LangChain object.
        return value
    if "args" not in envelope:
        return first(envelope, "inputs", "input_str", "outputs", "output")
    positional, named = as_list(envelope["args"]), envelope["kwargs"]
    if positional and named:
        return parsed(value)
    return positional[0] if len(positional) == 1 else positional or named


def read_documents(fields: SpanFields, found: Any) -> None:
    """From a list of documents, or an object that holds one."""
    found = parsed(found)
    found = as_object(found).get("documents", found)
    if not isinstance(found, list | tuple):
        return
    ids, texts = [], []
    for document in found:
        record = as_object(document)
        metadata = as_object(first(record, "metadata", "meta"))
        ids.append(record.get("id") or first(metadata, "id", "source", "doc_uri"))
        texts.append(as_text(first(record, "page_content", "content", "text") or document) or "")
    fields.documents, fields.output = ids, joined(texts) or "[]"


def _read_request(fields: SpanFields, request: Any) -> None:
    messages = request
    if isinstance(request, Mapping) and "role" not in request:
        messages = first(request, *_PROMPT_KEYS) or first(
            as_object(request.get("kwargs")), "messages"
        )
        messages = messages or next(filter(is_chat, as_list(request.get("args"))), request)
        fields.model = fields.model or request.get("model")
        fields.tools = fields.tools or read_tools(first(request, "tools", "functions"))
        fields.instructions = fields.instructions or content_text(
            first(request, *_INSTRUCTION_KEYS)
        )
    if isinstance(messages, list) and len(messages) == 1 and is_chat(messages[0]):
        messages = messages[0]  # LangChain's batch of one.
    if is_chat(messages):
        # Langfuse's LangChain handler lists the tools on offer as messages.
        tools = [message["content"] for message in messages if _is_tool_definition(message)]
        fields.tools = fields.tools or read_tools(tools)
        fields.set_prompt([message for message in messages if not _is_tool_definition(message)])
    elif is_cut(messages):
        fields.cut = True
    elif messages and (text := content_text(messages)):
        fields.prompt = Prompt(text=text)


def _is_tool_definition(message: Any) -> bool:
    if not isinstance(message, Mapping) or message.get("role") != "tool":
        return False
    content = message.get("content")
    return (
        isinstance(content, Mapping)
        and "tool_call_id" not in message
        and ("function" in content or "input_schema" in content or "parameters" in content)
    )


def _read_response(fields: SpanFields, response: Any) -> None:
    body = as_object(response)
    choice = _first_choice(body)
    inner = as_object(choice.get("message"))
    # Each vendor keeps these facts at another level.
    levels = [body, choice, inner, as_object(first(choice, "generation_info", "meta"))]
    levels.append(as_object((inner or choice).get("response_metadata")))
    for level in filter(None, levels if choice else ()):
        fields.finish_reason = fields.finish_reason or first(level, *_REASON_KEYS)
        fields.model = fields.model or first(level, "model", "model_name")
        if fields.input_tokens is None and fields.output_tokens is None:
            usage = as_object(first(level, "usage", "usage_metadata", "token_usage"))
            fields.input_tokens, fields.output_tokens = token_counts(usage)
    if choice is body and isinstance(body.get("output"), list):  # OpenAI's Responses API.
        fields.set_reply(body["output"])
        fields.finish_reason = as_object(body.get("incomplete_details")).get("reason")
    elif isinstance(choice.get("text"), str) and not inner:
        fields.output = as_text(choice["text"])
    elif choice:
        content = choice.get("content")  # Gemini's is the whole message.
        fields.set_reply([inner or (content if "parts" in as_object(content) else choice)])
    elif "toolName" in (last := as_object(next(reversed(as_list(response)), None))):
        fields.set_reply([{"role": "assistant", "tool_calls": response}])  # The Vercel AI SDK's.
    elif "role" in last or last.get("type") in _MESSAGE_TYPES:
        fields.set_reply(response)
    elif is_cut(response):
        fields.cut = True
    else:
        fields.output = content_text(response)


def _first_choice(body: Mapping[str, Any]) -> Mapping[str, Any]:
    """The part of a response that holds the reply. Empty for data that is itself the reply."""
    if choices := as_list(first(body, "choices", "candidates", "generations", "replies")):
        choice = choices[0][0] if isinstance(choices[0], list) and choices[0] else choices[0]
        return choice if isinstance(choice, Mapping) else {"text": choice}
    if "message" in (output := as_object(body.get("output"))):  # Bedrock.
        return output
    if "role" in as_object(body.get("message")):  # Ollama.
        return body
    is_message = body.keys() & {"role", "tool_calls"} or body.get("type") in _MESSAGE_TYPES
    is_response = body.get("object") == "response"
    return body if is_message or is_response else {}
