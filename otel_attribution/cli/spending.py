"""What `graph` and `augment` say about the money that they spend."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from otel_attribution._internal.text import plural
from otel_attribution.cli import output
from otel_attribution.llm.budget import Budget
from otel_attribution.llm.cache import ReplyStore
from otel_attribution.llm.chat import Usage
from otel_attribution.llm.client import LiteLLM
from otel_attribution.llm.errors import ModelError

_RESUMABLE = (ModelError, KeyboardInterrupt, SystemExit)


def paid_model(name: str, budget: Budget, temperature: float = 0) -> LiteLLM:
    model = LiteLLM(name, budget, temperature=temperature)
    if not model.has_known_price:
        output.warn(f"{name} has no known price, so the cap counts it as a large hosted model")
    return model


def say_spent(spent: Usage) -> None:
    output.say(
        f"Spent ${spent.dollars:.2f} on {spent.input_tokens + spent.output_tokens:,} tokens."
    )


@contextmanager
def resumable(out: Path, max_dollars: float) -> Iterator[tuple[Budget, ReplyStore]]:
    """With a journal beside `out`. However the block ends, it says what was spent."""
    is_file = str(out) != output.STDOUT and (out.is_file() or not out.exists())
    journal = out.with_name(f"{out.name}.journal") if is_file else None
    budget, replies = Budget(max_dollars), ReplyStore(journal)
    can_resume = False
    try:
        yield budget, replies
    except _RESUMABLE:
        can_resume = journal is not None and journal.exists()
        raise
    finally:
        if budget.spent != Usage():
            say_spent(budget.spent)
        if replies.reused:
            taken = plural(replies.reused, "answer")
            output.say(f"Took {taken} from {journal}; delete that file to ask anew.")
        if can_resume:
            output.say("The answers so far are kept: the same command resumes from here.")
