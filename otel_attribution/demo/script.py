"""What the support desk's agents say and do. No model is called: every reply is written here."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random

HEALTHY = "healthy"
LOOP = "loop"
SWALLOWED_ERROR = "swallowed error"
TOKEN_BLOW_UP = "token blow-up"
FAULTS = (LOOP, SWALLOWED_ERROR, TOKEN_BLOW_UP)
UNPERFORMED_ACTION = "unperformed action"
FAILED_WRITE = "failed write"
ANSWER_FROM_NOTHING = "answer from nothing"
CUT_REPLY = "cut-off reply"
CALL_AS_TEXT = "call as text"
# These, like a loop, are wrong in any app, so it takes no training to find them.
PLAIN_FAULTS = (UNPERFORMED_ACTION, FAILED_WRITE, ANSWER_FROM_NOTHING, CUT_REPLY, CALL_AS_TEXT)
SCRIPTS = (HEALTHY, *FAULTS, *PLAIN_FAULTS)

ITEMS = ["kettle", "desk lamp", "backpack", "keyboard", "rain jacket", "blender", "tent", "radio"]
CITIES = ["Lyon", "Porto", "Leeds", "Graz", "Turin", "Ghent", "Malmo", "Brno"]
DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
QUESTIONS = {
    "track": [
        "Where is my {item}? The order is {order}.",
        "Order {order} has not arrived. When will my {item} come?",
        "Can you track order {order} for me?",
    ],
    "refund": [
        "My {item} arrived broken. Please refund order {order}.",
        "I would like my money back for the {item} in order {order}.",
        "Please refund order {order}: the {item} does not work.",
    ],
    "warranty": [
        "Is the {item} from order {order} still under warranty?",
        "How long is the warranty on my {item}, order {order}?",
    ],
}
# The task in which each fault occurs.
FAULT_TASKS = {LOOP: "track", SWALLOWED_ERROR: "refund", TOKEN_BLOW_UP: "warranty"}
FAULT_TASKS |= {UNPERFORMED_ACTION: "refund", FAILED_WRITE: "refund", ANSWER_FROM_NOTHING: "track"}
FAULT_TASKS |= {CUT_REPLY: "warranty", CALL_AS_TEXT: "track"}
# Healthy runs meet transient errors too, and retry.
TRANSIENT_ERROR_RATE = 0.04


@dataclass(slots=True)
class ToolUse:
    name: str
    arguments: str
    result: str
    seconds: float  # Median latency.
    error: str | None = None  # The type of the error that `result` describes.
    at_fault: bool = False


@dataclass(slots=True)
class Job:
    """A request to an agent, what it does about it, and its answer."""

    agent: str
    request: str
    actions: "Sequence[ToolUse | Job]"
    answer: str
    extra_reasoning_tokens: int = 0  # Reasoning that the model spends before it answers.
    finish_reason: str = "stop"
    at_fault: bool = False  # Its answer is what the script broke.


def write_script(scenario: str, rng: Random) -> Job:
    if scenario not in SCRIPTS:
        raise ValueError(f"no scenario {scenario!r}; choose from {SCRIPTS}")
    task = FAULT_TASKS.get(scenario) or rng.choice(list(QUESTIONS))
    ticket = _Ticket(scenario, rng, f"A-{rng.randrange(10_000, 99_999)}", rng.choice(ITEMS))
    question = rng.choice(QUESTIONS[task]).format(item=ticket.item, order=ticket.order)
    job = {"track": ticket.track, "refund": ticket.refund, "warranty": ticket.warranty}[task]()
    greeting = rng.choice(["Thanks for waiting.", "I have looked into it.", "Happy to help."])
    answer = f"{greeting} {job.answer}"
    if scenario == CUT_REPLY:
        return Job("supervisor", question, [job], answer[:-20], 0, "length", at_fault=True)
    if scenario == CALL_AS_TEXT:
        call = json.dumps({"name": "shipping", "arguments": {"request": job.request}})
        return Job("supervisor", question, [], f"<tool_call>{call}</tool_call>", at_fault=True)
    return Job("supervisor", question, [job], answer)


@dataclass(slots=True)
class _Ticket:
    scenario: str
    rng: Random
    order: str
    item: str
    actions: list[ToolUse] = field(default_factory=list)

    def track(self) -> Job:
        parcel = f"PK{self.rng.randrange(10**6, 10**7)}"
        city, day = self.rng.choice(CITIES), self.rng.choice(DAYS)
        if is_made_up := self.scenario == ANSWER_FROM_NOTHING:
            self._use("lookup_order", {"order_id": self.order}, {}, 0.12)
        else:
            self._look_up(status="shipped", parcel_id=parcel)
            self._use("track_parcel", {"parcel_id": parcel}, {"last_seen": city, "due": day}, 0.45)
        if self.scenario == LOOP:
            self.actions += [replace(self.actions[-1], at_fault=True)] * self.rng.randint(3, 5)
        answer = f"Parcel {parcel} was last seen in {city} and is due on {day}."
        request = f"Find the parcel of order {self.order}."
        return Job("shipping", request, self.actions, answer, at_fault=is_made_up)

    def refund(self) -> Job:
        payment, receipt = (f"{kind}-{self.rng.randrange(10**5, 10**6)}" for kind in ("PAY", "RF"))
        amount = f"{self.rng.uniform(15, 120):.2f}"
        self._look_up(status="delivered", payment_id=payment)
        if self.scenario == SWALLOWED_ERROR:
            # The tool hides its failure in an ordinary result, and the model makes up the amount.
            asked = json.dumps({"payment_id": payment})
            error = "Error: payments service unavailable"
            self.actions.append(ToolUse("get_payment", asked, error, 0.3, at_fault=True))
            amount = f"{self.rng.randrange(200, 500)}.99"
        else:
            self._use("get_payment", {"payment_id": payment}, {"amount": amount}, 0.3)
        refund = {"payment_id": payment, "amount": amount}
        answer, is_skipped = f"I refunded {amount} euros for the {self.item}", False
        if self.scenario == FAILED_WRITE:
            error = '{"ok": false, "code": "LEDGER_LOCKED"}'
            self.actions.append(
                ToolUse("issue_refund", json.dumps(refund), error, 1, at_fault=True)
            )
        elif not (is_skipped := self.scenario == UNPERFORMED_ACTION):
            self._use("issue_refund", refund, {"receipt": receipt}, 0.7)
            answer += f", receipt {receipt}"
        if self.scenario in PLAIN_FAULTS:
            answer = f"Your payment for the {self.item} has been refunded"
        request = f"Refund order {self.order}."
        return Job("billing", request, self.actions, f"{answer}.", at_fault=is_skipped)

    def warranty(self) -> Job:
        bought = f"2025-{self.rng.randint(1, 12):02}-{self.rng.randint(1, 28):02}"
        months = self.rng.choice([24, 36, 48])
        self._look_up(status="delivered", bought=bought)
        rule = {"rule": f"A {self.item} is covered for {months} months."}
        self._use("search_policy", {"query": f"{self.item} warranty"}, rule, 0.2)
        answer = f"Your {self.item}, bought on {bought}, is covered for {months} months."
        reasoning_tokens = self.rng.randrange(3000, 6000) if self.scenario == TOKEN_BLOW_UP else 0
        request = f"Check the warranty of order {self.order}."
        return Job("policy", request, self.actions, answer, reasoning_tokens)

    def _look_up(self, **details: str) -> None:
        self._use("lookup_order", {"order_id": self.order}, {"item": self.item, **details}, 0.12)

    def _use(
        self, name: str, arguments: dict[str, str], result: dict[str, str], seconds: float
    ) -> None:
        asked = json.dumps(arguments)
        if self.scenario == HEALTHY and self.rng.random() < TRANSIENT_ERROR_RATE:
            error = "ConnectionError"
            self.actions.append(ToolUse(name, asked, f"{error}: connection reset", seconds, error))
        self.actions.append(ToolUse(name, asked, json.dumps(result), seconds))
