"""Plays one task of a generated app, step by step, on a simulated clock."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random

from otel_attribution.schemas.steps import ErrorKind, Outcome, Run, Step, StepKind, ToolCall
from otel_attribution.training.synthetic import vocabulary as words
from otel_attribution.training.synthetic.apps import Agent, App, Plan, PlannedTurn
from otel_attribution.training.synthetic.editing import SIGN_OFFS, count_tokens, digest, new_span_id
from otel_attribution.training.synthetic.world import Call, World

EPOCH_NS = 1_750_000_000 * 10**9


def play(app: App, rng: Random) -> Run:
    plan = rng.choice(app.tasks)
    player = _Player(app, rng)
    task = player.world.request(plan)
    player.run(plan, task)
    return Run(
        steps=player.steps,
        local_root_id=player.steps[0].span_id,
        task=task,
        outcome=Outcome(success=True),
        service=app.name,
        synthetic=True,
    )


@dataclass(slots=True)
class _Conversation:
    """One agent's history with its model."""

    agent: Agent
    unread: str | None
    tokens: int = 0
    results: list[str] = field(default_factory=list)  # Not yet shown to the model.
    findings: list[str] = field(default_factory=list)


class _Player:
    def __init__(self, app: App, rng: Random) -> None:
        self.app = app
        self.rng = rng
        self.world = World(app, rng)
        self.steps: list[Step] = []
        self.parent = -1
        self.now = EPOCH_NS + rng.randrange(10**16)

    def run(self, plan: Plan, task: str) -> None:
        plays = {"pipeline": self._pipeline, "handoff": self._handoff}
        kind = StepKind.WORKFLOW if self.app.link in plays else StepKind.AGENT
        name = plan.agent.name
        with self._step(kind, name, name, task) as top:
            for guardrail in self.app.guardrails[:1]:
                self._guard(guardrail, name, task)
            top.output = plays.get(self.app.link, self._converse)(plan, task)
            for guardrail in self.app.guardrails[1:]:
                self._guard(guardrail, name, top.output)

    def _pipeline(self, plan: Plan, task: str) -> str:
        """The app's own code calls the tools and the agents; a model only writes the answer."""
        talk = _Conversation(plan.agent, task)
        name = plan.agent.name
        for move in plan.moves:
            if isinstance(move, Plan):
                brief = self.world.request(move)
                with self._step(
                    StepKind.WORKFLOW, name, self.app.stages[move.agent.name], brief
                ) as node:
                    node.output = self._agent(move, brief)
                talk.findings.append(node.output)
            else:
                for call in (call for tool in move.tools for call in self.world.calls(tool)):
                    self._execute(talk, call)
        talk.unread = "\n".join([task, *talk.findings])
        talk.results.clear()
        return self._answer(talk)

    def _handoff(self, plan: Plan, task: str) -> str:
        talk = _Conversation(plan.agent, task)
        name = plan.agent.name
        successor = next(move for move in plan.moves if isinstance(move, Plan))
        transfer = ToolCall(f"transfer_to_{successor.agent.name}", "{}")
        with self._step(StepKind.AGENT, name, name, task):
            for move in plan.moves[: plan.moves.index(successor)]:
                self._move(talk, move)
            self._chat(talk, [transfer])
            with self._step(StepKind.TOOL, name, transfer.name, transfer.arguments) as step:
                step.output = json.dumps({"assistant": successor.agent.name})
        return self._agent(successor, task)

    def _agent(self, plan: Plan, request: str) -> str:
        with self._step(StepKind.AGENT, plan.agent.name, plan.agent.name, request) as step:
            step.output = self._converse(plan, request)
        return step.output

    def _converse(self, plan: Plan, request: str) -> str:
        talk = _Conversation(plan.agent, request)
        for move in plan.moves:
            self._move(talk, move)
        return self._answer(talk)

    def _move(self, talk: _Conversation, move: PlannedTurn | Plan) -> None:
        if isinstance(move, Plan):
            self._delegate(talk, move)
        elif self.rng.random() < move.chance:
            for calls in zip(*map(self.world.calls, move.tools), strict=True):
                self._turn(talk, calls, self.app.error_rate)

    def _delegate(self, talk: _Conversation, plan: Plan) -> None:
        brief = self.world.request(plan)
        call = ToolCall(plan.agent.name, json.dumps({"request": brief}))
        self._chat(talk, [call])
        if self.app.link == "tool":
            with self._step(StepKind.TOOL, talk.agent.name, call.name, call.arguments) as step:
                answer = step.output = self._agent(plan, brief)
        else:
            answer = self._agent(plan, brief)
        talk.results.append(answer)
        talk.findings.append(answer)

    def _turn(self, talk: _Conversation, calls: Sequence[Call], error_rate: float) -> None:
        """One model call and its tools, which run side by side; then a retry of any that failed."""
        self._chat(talk, [ToolCall(call.tool.name, call.arguments) for call in calls])
        start, ends, failed = self.now, [], []
        for call in calls:
            self.now = start
            if self.rng.random() < error_rate:
                self._fail(talk, call)
                failed.append(call)
            else:
                self._execute(talk, call)
            ends.append(self.now)
            start = self.steps[-1].start_ns
        self.now = max(ends)
        if failed:
            self._turn(talk, failed, error_rate=0)

    def _execute(self, talk: _Conversation, call: Call) -> None:
        step = self._tool_step(talk, call)
        step.output, step.documents = call.result, call.documents
        talk.results.append(call.result)
        if call.finding:
            talk.findings.append(call.finding)

    def _fail(self, talk: _Conversation, call: Call) -> None:
        step = self._tool_step(talk, call)
        step.error_message = self.rng.choice(words.PASSING_ERRORS)
        step.error = self.rng.choice([ErrorKind.RAISED, ErrorKind.RETURNED])
        step.output = step.error_message if step.error is ErrorKind.RETURNED else None
        step.recovered = True
        talk.results.append(step.error_message)

    def _tool_step(self, talk: _Conversation, call: Call) -> Step:
        kind = StepKind.RETRIEVAL if call.documents else StepKind.TOOL
        with self._step(kind, talk.agent.name, call.tool.name, call.arguments) as step:
            self.now += self._nanoseconds(call.tool.seconds, call.tool.spread)
        return step

    def _guard(self, name: str, agent: str, text: str) -> None:
        with self._step(StepKind.GUARDRAIL, agent, name, text) as step:
            step.output = json.dumps({"passed": True})
            self.now += self._nanoseconds(0.08, 0.4)

    def _answer(self, talk: _Conversation) -> str:
        if self.rng.random() < self.app.remark_rate / 3:
            talk.findings.append(self.rng.choice(SIGN_OFFS))
        answer = " ".join(dict.fromkeys(talk.findings))
        self._chat(talk, [], answer)
        return answer

    def _chat(self, talk: _Conversation, calls: list[ToolCall], text: str | None = None) -> None:
        agent = talk.agent
        if calls and self.rng.random() < self.app.remark_rate:
            text = self.rng.choice(words.REMARKS).format(tool=calls[0].name)
        results = "\n".join(talk.results) or None
        talk.tokens += count_tokens(talk.unread) + count_tokens(results)
        written = count_tokens(text) + sum(count_tokens(call.arguments) + 8 for call in calls)
        unseen = agent.reply_tokens * (0.4 if calls else 1) * self.rng.lognormvariate(0, 0.45)
        with self._step(StepKind.LLM, agent.name, "chat", talk.unread) as step:
            step.model, step.instructions = agent.model, agent.instructions
            step.input_tokens = agent.prompt_tokens + talk.tokens
            step.output_tokens = written + round(unseen)
            step.output, step.tool_results, step.tool_calls = text, results, tuple(calls)
            step.tools_offered = self._offered(agent)
            step.finish_reason = "tool_calls" if calls else "stop"
            seconds = (
                0.3 + step.input_tokens / 20_000 + step.output_tokens / agent.tokens_per_second
            )
            self.now += self._nanoseconds(seconds, 0.3)
        talk.tokens += written
        talk.unread = None
        talk.results.clear()

    def _offered(self, agent: Agent) -> tuple[str, ...]:
        prefix = "transfer_to_" if self.app.link == "handoff" else ""
        return (*(t.name for t in agent.tools), *(prefix + w.name for w in agent.workers))

    @contextmanager
    def _step(self, kind: StepKind, agent: str, operator: str, text: str | None) -> Iterator[Step]:
        self.now += self._nanoseconds(0.001, 0.6)
        step = Step(new_span_id(self.rng), self.parent, kind, agent, operator, self.now, None)
        step.input, step.call_digest = text, digest(text)
        self.parent = len(self.steps)
        self.steps.append(step)
        yield step
        self.now += self._nanoseconds(0.0005, 0.6)
        step.end_ns = self.now
        self.parent = step.parent

    def _nanoseconds(self, median_seconds: float, sigma: float) -> int:
        return round(median_seconds * self.rng.lognormvariate(0, sigma) * 1e9)
