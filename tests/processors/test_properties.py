"""Any order of starts, ends, clock steps, flushes, reviews and faults."""

import math
from collections import Counter
from copy import copy

from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from otel_attribution.exporters.health import SpanOutcome
from otel_attribution.processors.assembly.release_policy import RULES, Check, Limits, Trigger
from otel_attribution.processors.assembly.states import SpanSource
from otel_attribution.schemas import attributes as names
from tests.processors.harness import HOLD, FakeHost, blame, blame_first_tool
from tests.support.spans import agent, outcome, span, tool

MAKERS = {
    "agent": lambda parent: agent("a", parent),
    "failed agent": lambda parent: agent("a", parent, events=[outcome(False)]),
    "tool": lambda parent: tool(parent, "t"),
    "broken tool": lambda parent: tool(parent, "t", error="OSError: no"),
    "non_step": lambda parent: span("x", parent),
    "remote": lambda parent: span("x", parent, parent_is_remote=parent is not None),
}
CHOICE = st.integers(0, 12)


def contents(trace):
    public = {name: value for name, value in vars(trace).items() if not name.startswith("_")}
    tables = {name: getattr(trace.tree, name) for name in trace.tree.__slots__}
    return {name: copy(value) for name, value in (public | tables).items() if name != "tree"}


def analyze_nothing(traces):
    raise RuntimeError


@seed(20)
@settings(
    max_examples=150,
    stateful_step_count=60,
    deadline=None,
    database=None,
    phases=[Phase.generate],  # Shrinking takes minutes, and looks like a hang.
    suppress_health_check=list(HealthCheck),
)
class Machine(RuleBasedStateMachine):
    @initialize(source=st.sampled_from(SpanSource), cap=st.sampled_from([4, 7]))
    def build(self, source, cap):
        self.host = FakeHost(source, 3 * 10**cap)
        self.spans, self.open, self.ended = [], [], []

    @rule(kinds=st.lists(st.sampled_from(list(MAKERS)), min_size=1, max_size=3), parent=CHOICE)
    def start(self, kinds, parent):
        above = self.spans[-parent] if 0 < parent <= len(self.spans) else None
        for kind in kinds:
            above = MAKERS[kind](above)
            self.spans.append(above)
            self.open.append(above)
            if self.host.source is SpanSource.PROCESSOR:
                self.host.start(above)

    @precondition(lambda self: self.open)
    @rule(which=CHOICE, count=st.integers(1, 3), fault=CHOICE, size=st.sampled_from([1, 1, 20]))
    def end(self, which, count, fault, size):
        for _ in range(min(count, len(self.open))):
            ending = self.open.pop(-1 - which % len(self.open))
            self.ended.append(ending.span_id)
            if fault == 11:
                self.host.unreadable.add(ending.span_id)
            age = 0 if self.host.source is SpanSource.PROCESSOR else which * 1.5
            self.host.end(ending, overloaded=fault == 12, size_bytes=1000 * size, age=age)

    @rule(seconds=st.sampled_from([0.1, 1, 3, 11, 25, 4000]))
    def wait(self, seconds):
        self.host.is_behind &= seconds < 60
        self.host.wait(seconds)

    @rule()
    def flush(self):
        self.host.assembler.flush(Trigger.FLUSH)
        self.host.assembler.reviews.flush_by(self.host.now)
        self.host.wake_at = self.host.assembler.advance()
        assert len(self.host.sent) == len(self.ended)

    @rule(fault=CHOICE, reviewing=st.booleans(), is_behind=st.booleans())
    def change_conditions(self, fault, reviewing, is_behind):
        self.host.is_behind = is_behind
        self.host.analyze = analyze_nothing if fault > 9 else blame_first_tool
        self.host.reviewing = reviewing

    @precondition(lambda self: self.host.offers)
    @rule(which=CHOICE, agrees=st.booleans())
    def reply(self, which, agrees):
        ticket, analysis = list(self.host.offers.items())[which % len(self.host.offers)]
        verdict = blame(analysis.trace, lambda run: run.steps[-1], "judge")
        self.host.reply(ticket, None if agrees else verdict)

    @invariant()
    def memory_is_capped(self):
        assert 0 <= self.host.size_bytes <= self.host.budget.held

    @invariant()
    def spans_are_exported_in_time_with_true_outcomes(self):
        for ended, added, counted_as, exported_at in self.host.sent:
            assert exported_at - ended.ended_at <= HOLD + 1e-9
            assert (counted_as is SpanOutcome.SCORED) == (
                names.SCORE in added or names.TRACE_SCORE in added
            )
            is_marked = added.get(names.TRACE_STATUS) == "skipped"
            assert is_marked == (counted_as in (SpanOutcome.OVERLOAD, SpanOutcome.ERROR))

    @invariant()
    def rules_change_nothing(self):
        assembler = self.host.assembler
        check = Check(self.host.now + HOLD, Limits(self.host.source, HOLD), assembler._scorer.peek)
        for trace in list(assembler._traces.values())[-1:]:
            before = contents(trace)
            for policy_rule in {each for rules in RULES.values() for each in rules}:
                policy_rule(trace, check)
            assert contents(trace) == before

    @invariant()
    def only_injected_faults_occur(self):
        assert set(self.host.errors) <= {"read", "analysis"}

    def teardown(self):
        if not hasattr(self, "host"):
            return
        self.host.is_behind = False
        self.host.wait(10_000)
        self.spans_are_exported_in_time_with_true_outcomes()
        assert Counter(ended.span_id for ended, *_ in self.host.sent) == Counter(self.ended)
        assert (self.host.size_bytes, self.host.wake_at) == (0, math.inf)
        runs = [run for each in self.host.observed for run in each.trace.runs if run.ended]
        assert len(runs) == len({run.steps[0].span_id for run in runs})


TestEachSpanIsExportedOnceInTimeAndWithinTheCap = Machine.TestCase
