"""What to change: one fixed sentence for a signal, or for a category. None quotes a run."""

from otel_attribution.scoring.feature_table import feature_table

_READ_THE_RUN = "Read the run from this step on, and check it against the task."
_BY_CATEGORY = {
    "Language-only": "Tell the model to state only what the task or a tool's result supports.",
    "Tool-related": "Tell the model to take every value and outcome from a tool's real result.",
    "Poor Information Retrieval": "Check the query, and that the source holds what it asks for.",
    "Incorrect Memory Usage": "Check what the agent stores and recalls, and expire stale entries.",
    "Tool Output Misinterpretation": "Make the tool's result say plainly what happened.",
    "Incorrect Problem Identification": "Have the agent restate the request, or ask, first.",
    "Tool Selection Errors": "Say in each tool's description when to use it, and when not to.",
    "Formatting Errors": "Show the expected format in the prompt or the tool's description.",
    "Instruction Non-compliance": "State the rule plainly in the prompt, or enforce it in code.",
    "Tool Definition Issues": "Make the tool's code, schema and description agree.",
    "Environment Setup Errors": "Install or configure what the step needs where the agent runs.",
    "Rate Limiting": "Retry with backoff, send fewer requests, or raise the quota.",
    "Authentication Errors": "Check the credentials and permissions that this call uses.",
    "Service Errors": "Check the service behind this call, and retry or fall back when it fails.",
    "Resource Not Found": "Check where the id or path came from, and look it up before using it.",
    "Resource Exhaustion": "Raise the limit that was reached, or give the step less to do.",
    "Timeout Issues": "Find out why the call is slow, then raise its timeout or retry it.",
    "Context Handling Failures": "Shorten or summarise the history and the tools' results.",
    "Resource Abuse": "Tell the agent when to stop, and what to do when a call does not help.",
    "Goal Deviation": "Keep the goal in the prompt, and check the answer against it.",
    "Task Orchestration": "Spell out the steps that must happen, and which agent does each.",
}


def advice_for(signal: str, category: str) -> str:
    """A judge, a guess and a signal without advice of its own get the category's."""
    feature = feature_table().features.get(signal)
    own, general = feature.advice if feature else "", _BY_CATEGORY.get(category)
    if feature and feature.advises_by_category:
        return general or own or _READ_THE_RUN
    return own or general or _READ_THE_RUN
