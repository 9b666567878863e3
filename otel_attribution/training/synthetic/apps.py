"""A generated app: its agents, their tools, and the plan that each of its tasks follows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Literal

from otel_attribution.training.synthetic import vocabulary as words

ToolKind = Literal["read", "list", "poll", "write", "retrieve"]
# How one agent reaches another: as its child span, inside a tool's span, by passing the run on,
# or as the next node of a fixed pipeline.
Link = Literal["child", "tool", "handoff", "pipeline"]

# Each shape's link, and the least and most levels of agents.
SHAPES: list[tuple[Link, int, int]] = [
    ("child", 1, 1),
    ("child", 1, 1),
    ("child", 2, 3),
    ("child", 3, 5),
    ("tool", 2, 4),
    ("handoff", 2, 2),
    ("pipeline", 2, 3),
]


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    kind: ToolKind
    noun: str  # What its argument identifies.
    related: str  # What its result points to.
    fields: tuple[str, ...]
    seconds: float  # Median latency.
    spread: float  # Sigma of the log of its latency.


@dataclass(frozen=True, slots=True)
class Agent:
    name: str
    instructions: str
    model: str
    prompt_tokens: int
    reply_tokens: float  # Median length of a reply, reasoning included.
    tokens_per_second: float
    tools: list[Tool]
    workers: list[Agent]


@dataclass(frozen=True, slots=True)
class PlannedTurn:
    """Tools that one model call asks for together."""

    tools: list[Tool]
    chance: float = 1.0


@dataclass(frozen=True, slots=True)
class TaskPlan:
    """What one agent does for one kind of task."""

    agent: Agent
    goal: str
    actions: list[PlannedTurn | TaskPlan] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class SyntheticApp:
    name: str
    link: Link
    tasks: list[TaskPlan]
    stages: dict[str, str]  # A pipeline's node names, by agent.
    guardrails: list[str]  # The first checks the request, a second the answer.
    new_id: Callable[[str, Random], str]
    error_rate: float  # Of a tool call, which is then retried.
    remark_rate: float  # Of a model saying something beside its tool calls.
    json_results: bool


def build_app(number: int) -> SyntheticApp:
    rng = Random(f"app/{number}")
    link, least, most = SHAPES[number % len(SHAPES)]
    builder = _AppBuilder(rng)
    lead = builder.agent([rng.choice(words.LEADS)], rng.randint(least, most), top=True)
    stages = sorted(rng.sample(words.STAGES, len(lead.workers)), key=words.STAGES.index)
    return SyntheticApp(
        name=f"{builder.domain.name}-{number}",
        link=link,
        tasks=[_plan(lead, link, rng) for _ in range(rng.randint(3, 6))],
        stages={worker.name: stage for worker, stage in zip(lead.workers, stages, strict=True)},
        guardrails=rng.sample(words.GUARDRAILS, rng.choice([0, 0, 0, 1, 2])),
        new_id=rng.choice(words.ID_STYLES),
        error_rate=rng.choice([0, 0.005, 0.01, 0.03]),
        remark_rate=rng.choice([0, 0, 0.3, 0.9]),
        json_results=rng.random() < 0.75,
    )


class _AppBuilder:
    """Makes the agents and tools of one app, in one domain and one style of naming."""

    def __init__(self, rng: Random) -> None:
        self.rng = rng
        self.domain = rng.choice(words.DOMAINS)
        self.agent_style, self.tool_style = rng.choices(words.NAME_STYLES, k=2)
        self.title = rng.choice(words.TITLES)
        self.speeds = {model: rng.uniform(30, 160) for model in rng.sample(words.MODELS, 2)}
        self.taken: set[str] = set()

    def agent(self, role: list[str], levels: int, top: bool = False) -> Agent:
        rng = self.rng
        name = self._name(self.agent_style, role)
        if levels == 1:
            tool_count, depths = rng.randint(6, 10) if top else rng.randint(2, 4), []
        else:
            others = rng.randint(1, 3) if top else rng.randint(0, 1)
            tool_count = rng.randint(0, 2)
            depths = [levels - 1, *(rng.randint(1, min(2, levels - 1)) for _ in range(others))]
        model = rng.choice(list(self.speeds))
        return Agent(
            name=name,
            instructions=f"You are {name}, part of a {self.domain.name} service. "
            "Use your tools, and answer from their results.",
            model=model,
            prompt_tokens=round(rng.lognormvariate(6.3, 0.8)),
            reply_tokens=rng.lognormvariate(4.2, 0.7),
            tokens_per_second=self.speeds[model],
            tools=[self._tool() for _ in range(tool_count)],
            workers=[self.agent([rng.choice(self.domain.roles), self.title], d) for d in depths],
        )

    def _tool(self) -> Tool:
        rng = self.rng
        noun, related = rng.sample(self.domain.nouns, 2)
        names: dict[ToolKind, list[str]] = {
            "read": [rng.choice(words.READ_VERBS), noun],
            "list": [rng.choice(words.LIST_VERBS), noun, f"{related}s"],
            "poll": [rng.choice(words.POLL_VERBS), noun, "job"],
            "write": [rng.choice(self.domain.actions), noun],
            "retrieve": rng.choice(words.RETRIEVERS).split("_"),
        }
        kind = rng.choices(list(names), weights=[9, 3, 1, 4, 2])[0]
        return Tool(
            name=self._name(self.tool_style, names[kind]),
            kind=kind,
            noun=noun,
            related=related,
            fields=tuple(rng.sample(list(words.FIELDS), rng.randint(2, 5))),
            seconds=rng.lognormvariate(-1.6, 1.3),
            spread=rng.uniform(0.15, 0.6),
        )

    def _name(self, style: Callable[[list[str]], str], parts: list[str]) -> str:
        while (name := style(parts)) in self.taken:
            parts = [parts[0], self.rng.choice(self.domain.nouns), *parts[1:]]
        self.taken.add(name)
        return name


def _plan(agent: Agent, link: Link, rng: Random) -> TaskPlan:
    """Reads come first, then the workers, then the writes."""
    tools = rng.sample(agent.tools, min(len(agent.tools), rng.randint(2, 6)))
    writes = [tool for tool in tools if tool.kind == "write"]
    turns: list[PlannedTurn] = []
    for tool in (tool for tool in tools if tool.kind != "write"):
        if turns and tool.kind == turns[-1].tools[0].kind == "read" and rng.random() < 0.35:
            turns[-1].tools.append(tool)
        else:
            turns.append(PlannedTurn([tool], chance=0.5 if turns and rng.random() < 0.15 else 1.0))
    workers = agent.workers
    if workers and link != "pipeline":
        workers = rng.sample(workers, 1 if link == "handoff" else rng.randint(1, len(workers)))
    subplans = [_plan(worker, link, rng) for worker in workers]
    goal = rng.choice(words.GOALS)
    if tools:
        goal = f"{goal} the {tools[0].related} and {tools[-1].related} records of"
    return TaskPlan(agent, goal, [*turns, *subplans, *(PlannedTurn([tool]) for tool in writes)])
