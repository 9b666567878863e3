"""The names that we write to spans. They are a contract: see docs/reference/attributes.md."""

SCORE = "attribution.score"
ANOMALOUS = "attribution.anomalous"
REASON = "attribution.reason"
ROLE = "attribution.role"
CATEGORY = "attribution.category"
CAUSED_BY = "attribution.caused_by"

TRACE_SCORE = "attribution.trace.score"
TRACE_ANOMALOUS = "attribution.trace.anomalous"
TRACE_STATUS = "attribution.trace.status"
CALIBRATED = "attribution.calibrated"
ROOT_CAUSE_SPAN_ID = "attribution.root_cause.span_id"
ROOT_CAUSE_AGENT = "attribution.root_cause.agent"
ROOT_CAUSE_CATEGORY = "attribution.root_cause.category"
ROOT_CAUSE_SUMMARY = "attribution.root_cause.summary"
ROOT_CAUSE_CONFIDENCE = "attribution.root_cause.confidence"
ROOT_CAUSE_SIGNAL = "attribution.root_cause.signal"
ROOT_CAUSE_ADVICE = "attribution.root_cause.advice"
ISSUE = "attribution.issue"
CHAIN = "attribution.chain"
SOURCE = "attribution.source"
MODEL_VERSION = "attribution.model.version"

# On each span of a run that `augment` wrote. It is no verdict, so it outlives a new analysis.
SYNTHETIC = "attribution.synthetic"

# The span that carries a verdict on a span that was already exported.
LATE_SPAN_NAME = "attribution"

# The span that reports a run's outcome after the run, and what it says.
FEEDBACK_SPAN_NAME = "attribution.feedback"
FEEDBACK_SUCCESS = "attribution.feedback.success"
FEEDBACK_SCORE = "attribution.feedback.score"
FEEDBACK_LABEL = "attribution.feedback.label"
FEEDBACK_SPAN_ID = "attribution.feedback.span_id"

# Events by which an app tells us what its spans do not.
OUTCOME_EVENT = "attribution.outcome"
DECISION_EVENT = "attribution.decision"
POLICY_EVENT = "attribution.policy"
MEMORY_EVENT = "attribution.memory"
EVALUATION_EVENT = "gen_ai.evaluation.result"
CONTEXT_PREFIX = "context."  # Before the name of each feature on a decision event.

RECORDING_SCOPE = "otel_attribution.recording"  # Of the spans in a recording.

# Tempo cuts strings at 2,048 bytes.
MAX_VALUE_BYTES = 2047
