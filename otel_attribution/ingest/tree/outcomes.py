"""Give each run the outcome and the other events that the app or an evaluator recorded."""

from bisect import bisect_right
from collections import defaultdict

from otel_attribution.ingest.parsed_span import OUTCOME_EVENTS
from otel_attribution.ingest.tree.parents import Node
from otel_attribution.ingest.values import as_boolean, as_name, as_number
from otel_attribution.schemas.attributes import OUTCOME_EVENT
from otel_attribution.schemas.span import Event
from otel_attribution.schemas.steps import Outcome, Run

_VERDICTS = {
    **dict.fromkeys(("pass", "passed", "correct", "success", "successful", "succeeded"), True),
    **dict.fromkeys(("fail", "failed", "failure", "incorrect", "unsuccessful", "wrong"), False),
}
# Only for these is "true" or 1 known to be good: for toxicity it is bad.
_MEASURES_OF_SUCCESS = ("success", "correct", "correctness", "pass", "passed", "accuracy")


def attach_events(nodes: list[Node], owners: dict[Node, Node], runs: dict[Node, Run]) -> None:
    """`owners` maps each span inside a run to its nearest step, and `runs` each step to its run."""
    if not any(node.span.events for node in nodes):
        return
    tops = [node for node in runs if node.step.parent < 0]
    inside: defaultdict[str, list[Event]] = defaultdict(list)
    for node, owner in owners.items():
        run = runs[owner]
        for event in node.span.events:
            if event.name in OUTCOME_EVENTS:
                inside[run.steps[0].span_id].append(event)
            else:
                run.events.append((owner.step.span_id, event))
    outside = _events_above(nodes, owners, tops)
    shared: defaultdict[Node, list[Run]] = defaultdict(list)
    for top, holders in _holders_above(nodes, outside, tops).items():
        run = runs[top]
        for holder in holders:
            other_events = [event for event in outside[holder] if event.name not in OUTCOME_EVENTS]
            run.events += [(top.step.span_id, event) for event in other_events]
            shared[holder].append(run)
        run.events.sort(key=lambda pair: pair[1].time_ns)
        run.outcome = read_outcome(inside[top.step.span_id])
    for holder in reversed(nodes):  # The nearest span's outcome wins.
        if holder in shared:
            _share_outcomes(
                [e for e in outside[holder] if e.name in OUTCOME_EVENTS], shared[holder]
            )


def _events_above(
    nodes: list[Node], owners: dict[Node, Node], tops: list[Node]
) -> dict[Node, list[Event]]:
    """The events of spans above a run's top. A span beside a run, such as its evaluator's, lends
    its events to the nearest span that is above one.
    """
    above_a_run: set[Node | None] = {top.parent for top in tops}
    for node in reversed(nodes):
        if node in above_a_run:
            above_a_run.add(node.parent)
    holders: dict[Node | None, Node | None] = {None: None}
    events: defaultdict[Node, list[Event]] = defaultdict(list)
    for node in nodes:
        holder = holders[node] = node if node in above_a_run else holders[node.parent]
        owner = owners.get(node)
        # A local root can both be a run's top and lie above other runs.
        if holder and node.span.events and (owner is None or owner in above_a_run):
            events[holder] += node.span.events
    return events


def _holders_above(
    nodes: list[Node], events: dict[Node, list[Event]], tops: list[Node]
) -> dict[Node, tuple[Node, ...]]:
    """For each top, the nearest few spans above it that hold events."""
    holders: dict[Node | None, tuple[Node, ...]] = {None: ()}
    for node in nodes:
        inherited = holders[node.parent]
        holders[node] = (node, *inherited[:7]) if node in events else inherited
    return {top: holders[top.parent] for top in tops}


def _share_outcomes(events: list[Event], runs: list[Run]) -> None:
    """An outcome above several runs is about those that started since the one before."""
    starts = [run.steps[0].start_ns for run in runs]
    by_last_run: defaultdict[int, list[Event]] = defaultdict(list)
    for event in events:
        by_last_run[bisect_right(starts, event.time_ns) or len(runs)].append(event)
    begin = 0
    for end in sorted(by_last_run):
        outcome = read_outcome(by_last_run[end])
        for run in runs[begin:end]:
            if run.outcome is None or (outcome and run.outcome.success is None):
                run.outcome = outcome
        begin = end


def read_outcome(events: list[Event]) -> Outcome | None:
    """The app's last outcome decides; without one, a run fails if any evaluation does."""
    if not events:
        return None
    outcome = Outcome(None)
    for event in sorted(events, key=lambda event: (event.name == OUTCOME_EVENT, event.time_ns)):
        get = event.attributes.get
        if event.name == OUTCOME_EVENT:
            score, label = as_number(get("score")), as_name(get("label"))
            success = as_boolean(get("success"))
        else:
            name = as_name(get("gen_ai.evaluation.name")) or "evaluation"
            score = as_number(get("gen_ai.evaluation.score.value"))
            label = as_name(get("gen_ai.evaluation.score.label"))
            if score is not None:
                outcome.rubric[name] = score
            if outcome.success is False:
                continue
            success = _evaluated(name, score, label)
        outcome.success = outcome.success if success is None else success
        outcome.score = outcome.score if score is None else score
        outcome.label = label or outcome.label
    return outcome


def _evaluated(name: str, score: float | None, label: str | None) -> bool | None:
    if label and label.lower() in _VERDICTS:
        return _VERDICTS[label.lower()]
    last_word = name.lower().replace(".", " ").replace("_", " ").rpartition(" ")[2]
    return as_boolean(label or score) if last_word in _MEASURES_OF_SUCCESS else None
