"""The words that generated apps are made of."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random


@dataclass(frozen=True, slots=True)
class Domain:
    name: str
    nouns: list[str]
    roles: list[str]
    actions: list[str]  # Verbs that change something.


# name: things | who works on them | what can be done to them
_DOMAINS = """
retail: customer basket product coupon parcel
  | sales returns catalog loyalty | cancel exchange ship
banking: account transfer card payee statement
  | teller fraud lending treasury | freeze approve send
travel: traveler flight hotel booking visa
  | flights lodging itinerary fares | book rebook cancel
clinic: patient visit prescription referral sample
  | intake nurse pharmacy lab | schedule renew sign
devops: service deployment alert cluster runbook
  | oncall release network capacity | restart scale mute
coding: repository commit issue branch build
  | coder reviewer tester architect | merge revert patch
legal: client contract clause filing matter
  | counsel paralegal compliance notary | redline file sign
hiring: candidate resume interview offer vacancy
  | sourcer screener recruiter payroll | invite reject send
insurance: holder policy claim assessment payout
  | adjuster underwriter claims actuary | settle renew deny
logistics: shipment truck depot route manifest
  | dispatch customs fleet warehouse | reroute load assign
research: paper author dataset citation experiment
  | librarian analyst critic editor | annotate cite archive
marketing: campaign audience creative channel lead
  | copywriter designer growth brand | launch pause publish
school: student course assignment exam transcript
  | tutor grader registrar advisor | enroll grade notify
property: tenant listing lease inspection repair
  | broker leasing maintenance appraiser | list renew assign
energy: meter tariff outage turbine reading
  | grid metering forecast field | dispatch reset switch
security: host incident indicator scan credential
  | triage forensics intel responder | isolate block rotate
analytics: table query dashboard metric pipeline
  | sql charts quality modeler | refresh export backfill
office: contact meeting email document room
  | calendar inbox notes secretary | send share reschedule
telecom: subscriber plan device tower port
  | activation roaming retention technician | activate suspend upgrade
media: episode script asset license subtitle
  | producer rights translator archivist | publish transcode tag
factory: machine batch part supplier defect
  | planning procurement inspector safety | reorder halt release
investing: portfolio ticker position trade filing
  | quant risk trader economist | rebalance hedge place
farming: field crop sensor harvest delivery
  | agronomist irrigation weather buyer | irrigate spray sell
dining: guest reservation menu recipe ingredient
  | host chef sommelier stock | reserve restock confirm
"""


_LINES = (line.split(":") for line in _DOMAINS.replace("\n  |", " |").strip().splitlines())
DOMAINS = [Domain(name, *map(str.split, groups.split("|"))) for name, groups in _LINES]

LEADS = ["supervisor", "orchestrator", "coordinator", "manager", "planner", "router", "assistant"]
TITLES = ["agent", "specialist", "worker", "expert", "assistant", "team", "bot"]
STAGES = ["classify", "gather", "enrich", "plan", "analyze", "decide", "draft", "review", "finish"]
GUARDRAILS = ["pii_filter", "moderation", "topic_check", "policy_guard", "jailbreak_check"]
RETRIEVERS = ["knowledge_base", "vector_search", "retrieve_docs", "handbook_index", "faq_search"]
MODELS = ["gpt-4o", "gpt-4o-mini", "claude-sonnet", "claude-haiku", "gemini-flash", "llama-70b"]
READ_VERBS = ["get", "fetch", "read", "load", "describe", "inspect", "check", "find"]
LIST_VERBS = ["list", "search", "query", "browse"]
POLL_VERBS = ["poll", "await", "track", "watch"]
GOALS = ["review", "summarize", "sort out", "look into", "verify", "report on", "follow up on"]
TOPICS = ["deadlines", "pricing", "eligibility", "retention", "approvals", "limits", "exceptions"]

REQUESTS = [
    "Please {goal} {subject}.",
    "Can you {goal} {subject}?",
    "I need you to {goal} {subject} today.",
    "Hi, could you {goal} {subject}? Thanks.",
    "Task: {goal} {subject} and tell me what you find.",
]
REMARKS = ["I will call {tool}.", "Next I need {tool}.", "Let me use {tool} for this."]
# Healthy answers end on these too, so that they do not reveal an injected fault.
CLOSINGS = ["Done.", "That is all taken care of.", "I have finished.", "That is what I have."]
TRANSIENT_ERRORS = [
    "TimeoutError: the request timed out",
    "ConnectionError: connection reset by peer",
    "RateLimitError: 429 too many requests",
    "HTTPError: 503 service unavailable",
]

FIELDS: dict[str, Callable[[Random], str | float]] = {
    "status": lambda rng: rng.choice(["active", "open", "approved", "ready", "closed"]),
    "priority": lambda rng: rng.choice(["low", "normal", "high"]),
    "region": lambda rng: rng.choice(["north", "south", "east", "west", "central"]),
    "owner": lambda rng: f"user{rng.randrange(100, 9999)}@example.com",
    "amount": lambda rng: round(rng.lognormvariate(5, 1), 2),
    "quantity": lambda rng: rng.randrange(1, 900),
    "rating": lambda rng: round(rng.uniform(1, 5), 1),
    "updated": lambda rng: f"2025-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
    "due": lambda rng: f"2026-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}",
    "version": lambda rng: f"{rng.randint(1, 9)}.{rng.randint(0, 30)}.{rng.randint(0, 9)}",
}

NAME_STYLES: list[Callable[[list[str]], str]] = [
    "_".join,
    "_".join,
    "-".join,
    lambda words: words[0] + "".join(map(str.title, words[1:])),
    lambda words: "".join(map(str.title, words)),
]
ID_STYLES: list[Callable[[str, Random], str]] = [
    lambda noun, rng: f"{noun[:3].upper()}-{rng.randrange(1000, 99999)}",
    lambda noun, rng: f"{noun[:4]}_{rng.randrange(10, 99)}{rng.getrandbits(24):06x}",
    lambda noun, rng: f"{noun[0].upper()}{rng.randrange(10**5, 10**7)}",
    lambda noun, rng: str(rng.randrange(10**5, 10**9)),
]
