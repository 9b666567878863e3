"""The agents and tools that a bundle knows, and which of them an unknown name stands for.

A deploy is a change, not a failure, so a renamed agent or tool is scored under its old name.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from zlib import crc32

from pydantic import BaseModel

from otel_attribution._internal.caching import cached_property
from otel_attribution.classifiers.tools import ToolKind, classify_tool
from otel_attribution.schemas.steps import Run, StepKind, ToolCall
from otel_attribution.scoring.parsed_run import is_call
from otel_attribution.scoring.text.asked_tools import asks_for
from otel_attribution.scoring.text.encoders import spell_out, token_table
from otel_attribution.scoring.text.tool_effects import is_write
from otel_attribution.scoring.vae_inputs import REPLY

MAX_NAMES = 1024
# A run with more unknown names than this is no renamed one, and matching them all would be slow.
_MAX_UNKNOWN = 32
_KEY = re.compile(r"""["'](\w{1,60})["']\s*:""")
_KEY_CHARACTERS = 1000
_OPTIONAL_SHARE, _USUAL_SHARE = 0.05, 0.8
# A match is the names' similarity, from 0 to 1, plus or minus these weights.
_ARGUMENTS_WEIGHT, _WITHDRAWN_WEIGHT, _EFFECT_WEIGHT = 0.4, 0.4, 0.5
_MIN_MATCH = 0.75
_MIN_LEAD = 0.1  # Over the next best match, for a rename to be certain.
_EXTENDED_NAME = 0.9  # The similarity of a name to itself with a prefix or a suffix.


class KnownTool(BaseModel):
    called: bool = True
    offered: bool = False
    # Hashes of its arguments' names, since an app may use its data as keys.
    arguments: list[int] = []
    usual_arguments: list[int] = []


class KnownAgent(BaseModel):
    tools: list[str] = []  # Those that it called or was offered.
    is_top: bool = False


class _Call(NamedTuple):
    step: int
    agent: str
    tool: str
    arguments: str


class RunNames:
    """The names in one run. The bundled model knows none, so each is worked out on demand."""

    def __init__(self, run: Run) -> None:
        self.run, self.tops = run, {run.steps[0].agent, run.steps[0].operator}

    @cached_property
    def agents(self) -> list[str]:
        """A workflow and its nodes count as agents."""
        steps = self.run.steps
        nodes = [s.operator for s in steps if s.kind is not StepKind.LLM and not is_call(s)]
        return [*dict.fromkeys([step.agent for step in steps] + nodes)]

    @cached_property
    def calls(self) -> list[_Call]:
        """Where only the model calls are traced, what they asked for stands in."""
        calls, ran = [], {step.operator for step in self.run.steps}
        for index, step in enumerate(self.run.steps):
            if is_call(step):
                calls.append(_Call(index, step.agent, step.operator, step.input or ""))
            for call in step.tool_calls:
                if call.name not in ran:
                    calls.append(_Call(index, step.agent, call.name, call.arguments))
        return calls

    @cached_property
    def keys(self) -> list[set[int]]:
        """For each call, the hashed names of its arguments."""
        found = [_KEY.findall(call.arguments, 0, _KEY_CHARACTERS) for call in self.calls]
        return [{crc32(key.encode(errors="replace")) & 0xFFFF for key in own} for own in found]

    @cached_property
    def offered(self) -> dict[str, set[str]]:
        """By agent."""
        offered: dict[str, set[str]] = {name: set() for name in self.agents}
        for agent, tools in {(step.agent, step.tools_offered) for step in self.run.steps}:
            offered[agent].update(tools)
        return offered


@dataclass(slots=True)
class NameMatch:
    agents: dict[str, str] = field(default_factory=dict)  # The old name of each renamed one.
    tools: dict[str, str] = field(default_factory=dict)
    added: list[str] = field(default_factory=list)  # Brought by a deploy or a new kind of task.
    # By step, for a tool that no healthy run called: from 0 to 2, how foreign it is.
    first_calls: dict[int, float] = field(default_factory=dict)
    is_certain: bool = True  # If not, the run's path cannot be compared with healthy runs'.

    @property
    def changes(self) -> list[str]:
        renames = (self.agents | self.tools).items()
        renamed = [f"{old} seems to be renamed to {new}" for new, old in renames]
        return renamed + [f"{name} is new" for name in self.added]

    def with_old_names(self, run: Run) -> Run:
        agent, tool = self.agents.get, self.tools.get
        steps = [
            replace(
                step,
                agent=agent(step.agent, step.agent),
                operator=(tool if is_call(step) else agent)(step.operator, step.operator),
                tool_calls=tuple(
                    ToolCall(tool(call.name, call.name), call.arguments) for call in step.tool_calls
                ),
            )
            for step in run.steps
        ]
        return replace(run, steps=steps)


class KnownNames(BaseModel, ignored_types=(cached_property,)):
    agents: dict[str, KnownAgent] = {}
    tools: dict[str, KnownTool] = {}
    services: list[str] = []

    @classmethod
    def of(cls, runs: Sequence[RunNames]) -> "KnownNames":
        agents, calls = Counter[str](), Counter[str]()
        own: dict[str, set[str]] = defaultdict(set)
        keys: dict[str, Counter[int]] = defaultdict(Counter)
        offered: set[str] = set()
        for run in runs:
            agents.update(run.agents)
            for agent, names in run.offered.items():
                own[agent] |= names
                offered |= names
            for call, own_keys in zip(run.calls, run.keys, strict=True):
                calls[call.tool] += 1
                own[call.agent].add(call.tool)
                keys[call.tool].update(own_keys)

        def keys_in(share: float, tool: str) -> list[int]:
            return sorted(key for key, count in keys[tool].items() if count >= share * calls[tool])

        tools = {
            name: KnownTool(
                called=name in calls,
                offered=name in offered,
                arguments=keys_in(_OPTIONAL_SHARE, name),
                usual_arguments=keys_in(_USUAL_SHARE, name),
            )
            for name in sorted({*calls, *offered}, key=lambda n: (-calls[n], n))[:MAX_NAMES]
        }
        tops = {name for run in runs for name in run.tops}
        return cls(
            agents={
                name: KnownAgent(tools=sorted(own[name] & tools.keys()), is_top=name in tops)
                for name in sorted(agents, key=lambda n: (-agents[n], n))[:MAX_NAMES]
            },
            tools=tools,
            services=sorted({each.run.service for each in runs if each.run.service})[:MAX_NAMES],
        )

    @classmethod
    def of_actions(cls, actions: Iterable[str]) -> "KnownNames":
        """For a bundle of format 1, which holds only `agent/operator/choice` for each action."""
        own: dict[str, set[str]] = {}
        for action in actions:
            agent, choice = action.partition("/")[0], action.rpartition("/")[2]
            own.setdefault(agent, set()).update({choice} - {agent, REPLY})
        return cls(
            agents={name: KnownAgent(tools=sorted(own[name]), is_top=True) for name in own},
            tools={name: KnownTool() for tools in own.values() for name in sorted(tools)},
        )

    @cached_property
    def _called(self) -> set[str]:
        return {name for name, tool in self.tools.items() if tool.called}

    def match(self, names: RunNames, allows_asked_tools: bool = True) -> NameMatch:
        match = NameMatch()
        if not self.agents:
            return match
        new_agents = [name for name in names.agents if name not in self.agents]
        new_calls = {i: call for i, call in enumerate(names.calls) if call.tool not in self._called}
        new_tools = {call.tool: place for place, call in new_calls.items()}
        if len(new_agents) + len(new_tools) > _MAX_UNKNOWN:
            return NameMatch(is_certain=False)
        for name in new_agents:
            self._match_agent(match, name, names)
        for name, place in new_tools.items():
            self._match_tool(match, new_calls[place], names.keys[place], names)
            is_matched = name in match.tools or name in match.added
            if allows_asked_tools and not is_matched and _is_asked(new_calls[place], names):
                match.added.append(name)
                match.is_certain = False
        for call in new_calls.values():
            is_change = call.tool in match.tools or call.tool in match.added
            if not is_change and not names.run.steps[call.step].failed:
                match.first_calls[call.step] = self._foreignness(call.tool)
        return match

    def _match_agent(self, match: NameMatch, name: str, names: RunNames) -> None:
        present, is_top = {*names.agents, *match.agents.values()}, name in names.tops
        is_same_app = names.run.service in self.services or not present.isdisjoint(self.agents)
        tools = names.offered[name] | {call.tool for call in names.calls if call.agent == name}
        matches = {}
        for old, known in self.agents.items():
            if old not in present and (known.is_top or not is_top):
                shared = len(tools.intersection(known.tools)) / max(len(tools), 1)
                # In another service, it takes nearly all of the tools.
                matches[old] = _similarity(name, old) + (shared if is_same_app else shared**4)
        # One that only replies, or calls one new tool, has too few tools to be recognised by.
        is_only_one = len(matches) == 1 and is_same_app and is_top
        is_only_one &= len(tools - self.tools.keys()) <= 1
        if matches and (max(matches.values()) >= _MIN_MATCH or is_only_one):
            match.agents[name] = _best(matches, match)
        else:
            match.added.append(name)
            match.is_certain = False

    def _match_tool(self, match: NameMatch, call: _Call, keys: set[int], names: RunNames) -> None:
        name, offered, used = call.tool, names.offered[call.agent], {c.tool for c in names.calls}
        # A name that is missing from the tools on offer is a model's invention, not a deploy.
        if name in self.tools or (offered and name not in offered):
            return
        agent = self.agents.get(match.agents.get(call.agent, call.agent), KnownAgent())
        matches = {}
        for old in sorted(set(agent.tools) - offered - used - set(match.tools.values())):
            known = self.tools[old]
            matches[old] = _similarity(name, old)
            matches[old] += _WITHDRAWN_WEIGHT * (known.offered and name in offered)
            matches[old] -= _EFFECT_WEIGHT * (is_write(name) != is_write(old))
            if keys and known.arguments:
                share = len(keys.intersection(known.arguments))
                share_of = len(keys.union(known.usual_arguments))
                matches[old] += _ARGUMENTS_WEIGHT * (2 * share / share_of - 1)
        if matches and max(matches.values()) >= _MIN_MATCH:
            match.tools[name] = _best(matches, match)
        elif name in offered and _is_read(name):  # A deploy added it, and it can do no harm.
            match.added.append(name)
            match.is_certain = False

    def _foreignness(self, tool: str) -> float:
        nearest = max((_similarity(tool, known) for known in self._called), default=0.0)
        foreignness = 1.5 - max(nearest, 0.0) - _is_read(tool) / 2
        return max(foreignness, 0.1) + (tool not in self.tools) / 2


def _best(matches: dict[str, float], match: NameMatch) -> str:
    best, *others = sorted(matches, key=lambda name: -matches[name])
    lead = matches[best] - (matches[others[0]] if others else 0.0)
    match.is_certain &= matches[best] >= _MIN_MATCH and lead >= _MIN_LEAD
    return best


def _is_asked(call: _Call, names: RunNames) -> bool:
    offered = names.offered[call.agent]
    return (not offered or call.tool in offered) and asks_for(names.run.task, call.tool)


def _is_read(tool: str) -> bool:
    return classify_tool(tool).kind is ToolKind.READ


def _similarity(new: str, old: str) -> float:
    embed = token_table().embed_name
    is_extended = f" {spell_out(old)} " in f" {spell_out(new)} "
    return max(float(embed(new) @ embed(old)), _EXTENDED_NAME * is_extended)
