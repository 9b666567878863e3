"""Simulates one task of a generated app, step by step, with its tokens and timings."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random

from otel_attribution.schemas.steps import ErrorKind, Outcome, Run, Step, StepKind, ToolCall
from otel_attribution.training.synthetic import vocabulary as words
from otel_attribution.training.synthetic.apps import Agent, PlannedTurn, SyntheticApp, TaskPlan
from otel_attribution.training.synthetic.run_editor import new_span_id
from otel_attribution.training.synthetic.texts import count_tokens, digest
from otel_attribution.training.synthetic.tool_simulator import SimulatedCall, ToolSimulator

EPOCH_NS = 1_750_000_000 * 10**9


def simulate_run(app: SyntheticApp, rng: Random) -> Run:
    plan = rng.choice(app.tasks)
    simulator = _RunSimulator(app, rng)
    task = simulator.tools.request(plan)
    simulator.run(plan, task)
    return Run(
        steps=simulator.steps,
        local_root_id=simulator.steps[0].span_id,
        task=task,
        outcome=Outcome(success=True),
        service=app.name,
        synthetic=True,
    )


@dataclass(slots=True)
class _History:
    """One agent's history with its model."""

    agent: Agent
    unread: str | None
    tokens: int = 0
    results: list[str] = field(default_factory=list)  # Not yet shown to the model.
    summaries: list[str] = field(default_factory=list)


class _RunSimulator:
    def __init__(self, app: SyntheticApp, rng: Random) -> None:
        self.app = app
        self.rng = rng
        self.tools = ToolSimulator(app, rng)
        self.steps: list[Step] = []
        self.parent = -1
        self.now = EPOCH_NS + rng.randrange(10**16)

    def run(self, plan: TaskPlan, task: str) -> None:
        runners = {"pipeline": self._pipeline, "handoff": self._handoff}
        kind = StepKind.WORKFLOW if self.app.link in runners else StepKind.AGENT
        name = plan.agent.name
        with self._step(kind, name, name, task) as top:
            for guardrail in self.app.guardrails[:1]:
                self._guard(guardrail, name, task)
            top.output = runners.get(self.app.link, self._agent_loop)(plan, task)
            for guardrail in self.app.guardrails[1:]:
                self._guard(guardrail, name, top.output)

    def _pipeline(self, plan: TaskPlan, task: str) -> str:
        """The app's own code calls the tools and the agents; a model only writes the answer."""
        history = _History(plan.agent, task)
        name = plan.agent.name
        for action in plan.actions:
            if isinstance(action, TaskPlan):
                subtask = self.tools.request(action)
                stage = self.app.stages[action.agent.name]
                with self._step(StepKind.WORKFLOW, name, stage, subtask) as node:
                    node.output = self._agent(action, subtask)
                history.summaries.append(node.output)
            else:
                for call in (call for tool in action.tools for call in self.tools.calls(tool)):
                    self._execute(history, call)
        history.unread = "\n".join([task, *history.summaries])
        history.results.clear()
        return self._answer(history)

    def _handoff(self, plan: TaskPlan, task: str) -> str:
        history = _History(plan.agent, task)
        name = plan.agent.name
        successor = next(action for action in plan.actions if isinstance(action, TaskPlan))
        transfer = ToolCall(f"transfer_to_{successor.agent.name}", "{}")
        with self._step(StepKind.AGENT, name, name, task):
            for action in plan.actions[: plan.actions.index(successor)]:
                self._act(history, action)
            self._chat(history, [transfer])
            with self._step(StepKind.TOOL, name, transfer.name, transfer.arguments) as step:
                step.output = json.dumps({"assistant": successor.agent.name})
        return self._agent(successor, task)

    def _agent(self, plan: TaskPlan, request: str) -> str:
        with self._step(StepKind.AGENT, plan.agent.name, plan.agent.name, request) as step:
            step.output = self._agent_loop(plan, request)
        return step.output

    def _agent_loop(self, plan: TaskPlan, request: str) -> str:
        history = _History(plan.agent, request)
        for action in plan.actions:
            self._act(history, action)
        return self._answer(history)

    def _act(self, history: _History, action: PlannedTurn | TaskPlan) -> None:
        if isinstance(action, TaskPlan):
            self._delegate(history, action)
        elif self.rng.random() < action.chance:
            for calls in zip(*map(self.tools.calls, action.tools), strict=True):
                self._turn(history, calls, self.app.error_rate)

    def _delegate(self, history: _History, plan: TaskPlan) -> None:
        subtask = self.tools.request(plan)
        call = ToolCall(plan.agent.name, json.dumps({"request": subtask}))
        self._chat(history, [call])
        if self.app.link == "tool":
            with self._step(StepKind.TOOL, history.agent.name, call.name, call.arguments) as step:
                answer = step.output = self._agent(plan, subtask)
        else:
            answer = self._agent(plan, subtask)
        history.results.append(answer)
        history.summaries.append(answer)

    def _turn(self, history: _History, calls: Sequence[SimulatedCall], error_rate: float) -> None:
        """One model call and its tools, which run side by side; then a retry of any that failed."""
        self._chat(history, [ToolCall(call.tool.name, call.arguments) for call in calls])
        start, ends, failed = self.now, [], []
        for call in calls:
            self.now = start
            if self.rng.random() < error_rate:
                self._fail(history, call)
                failed.append(call)
            else:
                self._execute(history, call)
            ends.append(self.now)
            start = self.steps[-1].start_ns
        self.now = max(ends)
        if failed:
            self._turn(history, failed, error_rate=0)

    def _execute(self, history: _History, call: SimulatedCall) -> None:
        step = self._tool_step(history, call)
        step.output, step.documents = call.result, call.documents
        history.results.append(call.result)
        if call.summary:
            history.summaries.append(call.summary)

    def _fail(self, history: _History, call: SimulatedCall) -> None:
        step = self._tool_step(history, call)
        step.error_message = self.rng.choice(words.TRANSIENT_ERRORS)
        step.error = self.rng.choice([ErrorKind.RAISED, ErrorKind.RETURNED])
        step.output = step.error_message if step.error is ErrorKind.RETURNED else None
        step.recovered = True
        history.results.append(step.error_message)

    def _tool_step(self, history: _History, call: SimulatedCall) -> Step:
        kind = StepKind.RETRIEVAL if call.documents else StepKind.TOOL
        with self._step(kind, history.agent.name, call.tool.name, call.arguments) as step:
            self.now += self._nanoseconds(call.tool.seconds, call.tool.spread)
        return step

    def _guard(self, name: str, agent: str, text: str) -> None:
        with self._step(StepKind.GUARDRAIL, agent, name, text) as step:
            step.output = json.dumps({"passed": True})
            self.now += self._nanoseconds(0.08, 0.4)

    def _answer(self, history: _History) -> str:
        if self.rng.random() < self.app.remark_rate / 3:
            history.summaries.append(self.rng.choice(words.CLOSINGS))
        answer = " ".join(dict.fromkeys(history.summaries))
        self._chat(history, [], answer)
        return answer

    def _chat(self, history: _History, calls: list[ToolCall], text: str | None = None) -> None:
        agent = history.agent
        if calls and self.rng.random() < self.app.remark_rate:
            text = self.rng.choice(words.REMARKS).format(tool=calls[0].name)
        results = "\n".join(history.results) or None
        history.tokens += count_tokens(history.unread) + count_tokens(results)
        written = count_tokens(text) + sum(count_tokens(call.arguments) + 8 for call in calls)
        reasoning = agent.reply_tokens * (0.4 if calls else 1) * self.rng.lognormvariate(0, 0.45)
        prefix = "transfer_to_" if self.app.link == "handoff" else ""
        workers = [prefix + worker.name for worker in agent.workers]
        with self._step(StepKind.LLM, agent.name, "chat", history.unread) as step:
            step.model, step.instructions = agent.model, agent.instructions
            step.input_tokens = agent.prompt_tokens + history.tokens
            step.output_tokens = written + round(reasoning)
            step.output, step.tool_results, step.tool_calls = text, results, tuple(calls)
            step.tools_offered = (*(tool.name for tool in agent.tools), *workers)
            step.finish_reason = "tool_calls" if calls else "stop"
            writing = step.output_tokens / agent.tokens_per_second
            self.now += self._nanoseconds(0.3 + step.input_tokens / 20_000 + writing, 0.3)
        history.tokens += written
        history.unread = None
        history.results.clear()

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
