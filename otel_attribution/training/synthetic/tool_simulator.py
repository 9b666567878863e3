"""What the tools of a generated app are asked, and what they answer, during one run."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from otel_attribution.training.synthetic import vocabulary as words
from otel_attribution.training.synthetic.apps import SyntheticApp, TaskPlan, Tool


@dataclass(frozen=True, slots=True)
class SimulatedCall:
    tool: Tool
    arguments: str
    result: str
    summary: str = ""  # The sentence that an answer makes of the result.
    documents: tuple[str, ...] = ()


def needed_nouns(plan: TaskPlan) -> list[str]:
    """The things whose ids a request must give, because no earlier result of the plan does."""
    needed: list[str] = []
    found: set[str] = set()
    for action in plan.actions:
        if isinstance(action, TaskPlan):
            needed += [noun for noun in needed_nouns(action) if noun not in found]
            continue
        needed += [tool.noun for tool in action.tools if tool.noun not in found]
        if action.chance == 1:
            found.update(tool.related for tool in action.tools if tool.kind in {"read", "list"})
    return list(dict.fromkeys(needed))


class ToolSimulator:
    def __init__(self, app: SyntheticApp, rng: Random) -> None:
        self.app = app
        self.rng = rng
        self.topic = rng.choice(words.TOPICS)
        self._ids: dict[str, str] = {}

    def request(self, plan: TaskPlan) -> str:
        subject = " and ".join(f"{noun} {self._id(noun)}" for noun in needed_nouns(plan))
        request = self.rng.choice(words.REQUESTS).format(goal=plan.goal, subject=subject)
        return f"{request} It is about {self.topic}."

    def calls(self, tool: Tool) -> list[SimulatedCall]:
        """One use of a tool, which paging or polling makes several calls."""
        uses = {
            "read": self._read,
            "list": self._page,
            "poll": self._poll,
            "write": self._write,
            "retrieve": self._retrieve,
        }
        return list(uses[tool.kind](tool))

    def _read(self, tool: Tool) -> Iterator[SimulatedCall]:
        values = {name: words.FIELDS[name](self.rng) for name in tool.fields}
        result = self._key(tool.noun) | values | self._key(tool.related)
        quoted = " and ".join(f"{name} {values[name]}" for name in tool.fields[:2])
        yield self._call(tool, {}, result, f"has {quoted}")

    def _page(self, tool: Tool) -> Iterator[SimulatedCall]:
        cursor: dict[str, object] = {}
        for left in reversed(range(self.rng.choice([1, 1, 1, 2, 2, 3, 5]))):
            ids = [self.app.new_id(tool.related, self.rng) for _ in range(self.rng.randint(1, 5))]
            if left:
                following = self.app.new_id("page", self.rng)
                yield self._call(tool, cursor, {"items": ids, "next_cursor": following})
                cursor = {"cursor": following}
            else:
                match = self._id(tool.related)
                summary = f"is linked to {tool.related} {match}"
                yield self._call(tool, cursor, {"items": [*ids, match]}, summary)

    def _poll(self, tool: Tool) -> Iterator[SimulatedCall]:
        for percent in sorted(self.rng.sample(range(5, 99), self.rng.randint(0, 4))):
            yield self._call(tool, {}, {"state": "running", "percent": percent})
        name = tool.fields[0]
        value = words.FIELDS[name](self.rng)
        yield self._call(tool, {}, {"state": "done", name: value}, f"finished with {name} {value}")

    def _write(self, tool: Tool) -> Iterator[SimulatedCall]:
        receipt = self.app.new_id("receipt", self.rng)
        result = {"ok": True, "confirmation": receipt}
        yield self._call(tool, {"reason": self.topic}, result, f"is updated, under {receipt}")

    def _retrieve(self, tool: Tool) -> Iterator[SimulatedCall]:
        ids = tuple(self.app.new_id("doc", self.rng) for _ in range(self.rng.randint(2, 5)))
        rules = [
            f"The rule on {self.topic} gives each {tool.noun} {self.rng.randint(2, 120)} days."
            for _ in ids
        ]
        query = json.dumps({"query": f"{tool.noun} {self.topic}"})
        yield SimulatedCall(tool, query, "\n".join(rules), rules[0], ids)

    def _call(
        self, tool: Tool, options: dict[str, object], result: dict[str, object], summary: str = ""
    ) -> SimulatedCall:
        lines = "\n".join(f"{name}: {value}" for name, value in result.items())
        return SimulatedCall(
            tool,
            arguments=json.dumps(self._key(tool.noun) | options),
            result=json.dumps(result) if self.app.json_results else lines,
            summary=summary and f"{tool.noun.title()} {self._id(tool.noun)} {summary}.",
        )

    def _key(self, noun: str) -> dict[str, object]:
        return {f"{noun}_id": self._id(noun)}

    def _id(self, noun: str) -> str:
        if noun not in self._ids:
            self._ids[noun] = self.app.new_id(noun, self.rng)
        return self._ids[noun]
