"""Ask a judge where each error first shows, for labels that name no span, such as MAST's."""

from otel_attribution.error_graph import prompts
from otel_attribution.error_graph.events import ErrorEvent, Events
from otel_attribution.error_graph.transcript import Transcript, redacted, show
from otel_attribution.llm.chat import ChatModel, delimit
from otel_attribution.llm.replies import ask
from otel_attribution.schemas.steps import Trace
from otel_attribution.schemas.taxonomy import Taxonomy


def locate(trace: Trace, events: Events, taxonomy: Taxonomy, judge: ChatModel) -> Events:
    """The same categories, at spans. One that the judge cannot find stays, without a place."""
    transcript = Transcript(trace)
    if not transcript.steps:
        return events
    wanted = [name for name, event in events.items() if event.span_id is None]

    def by_category(reply: prompts.FirstSteps) -> dict[str, int | None]:
        numbers = {taxonomy.find(name): number for name, number in reply.first_steps.items()}
        if missing := [name for name in wanted if name not in numbers]:
            raise ValueError(f"it leaves out {missing[0]}")
        if any(n is not None and not 1 <= n <= len(transcript.steps) for n in numbers.values()):
            raise ValueError(f"steps are numbered 1 to {len(transcript.steps)}")
        return {name: numbers[name] for name in wanted}

    task, turns = redacted(transcript.task, transcript.turns, transcript.secrets)
    listed = "\n".join(f"{name}: {taxonomy.categories[name]}" for name in wanted)
    blocks = delimit("categories", listed), delimit("task", task), show("run", turns)
    reply = ask(judge, prompts.messages(prompts.LOCATE, *blocks), prompts.FirstSteps, by_category)
    located = dict(events)
    for name, number in by_category(reply).items():
        step = transcript.steps[number - 1] if number else None
        located[name] = ErrorEvent(step.start_ns, step.span_id) if step else ErrorEvent()
    return located
