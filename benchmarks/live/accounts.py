"""What the app made and the backend saw, set against what the processor says became of it."""

import re
import zlib
from collections import Counter, defaultdict
from itertools import groupby
from typing import NamedTuple

from otel_attribution.schemas import attributes as names


class Content(NamedTuple):
    size_bytes: int
    checksum: int

    @classmethod
    def of(cls, attributes):
        """Of the app's own attributes."""
        own = (f"{key}={attributes[key]}" for key in sorted(attributes) if key.startswith("gen_ai"))
        data = "".join(own).encode()
        return cls(len(data), zlib.crc32(data))


class Ledger:
    """Kept apart from the processor's own counts. Tables are by span id."""

    def __init__(self, recording):
        self.recording = recording
        self.contents = {}
        self.crashes = {}  # The trace's id, by its root's.
        self.delivered = Counter()
        self.refused = set()
        self.skipped = set()
        self.altered = 0
        self.flagged = set()  # Trace ids, from the spans that were offered to the backend.
        self.versions = []
        self.alerts = Counter()

    def made(self, span, plan):
        self.contents[span.context.span_id] = Content.of(plan.attributes)
        if plan.error:
            self.crashes[span.context.span_id] = f"{span.context.trace_id:032x}"

    def sent(self, spans, is_taken):
        for span in spans:
            attributes, span_id = span.attributes, span.context.span_id
            if attributes.get(names.TRACE_ANOMALOUS):
                self.flagged.add(f"{span.context.trace_id:032x}")
            if span.name == names.LATE_SPAN_NAME:
                continue
            if attributes.get(names.TRACE_STATUS) == "skipped":
                self.skipped.add(span_id)
            if not is_taken:
                self.refused.add(span_id)
                continue
            self.delivered[span_id] += 1
            self.altered += Content.of(attributes) != self.contents[span_id]
            if names.MODEL_VERSION in attributes:
                self.versions.append(attributes[names.MODEL_VERSION])

    def alerted(self, report):
        self.alerts[report.trace_id] += 1

    def recorded(self):
        """How many traces the recording holds."""
        found = set()
        for path in self.recording.parent.glob(f"{self.recording.name}*"):
            with path.open("rb") as lines:
                found.update(re.search(rb'"traceId": ?"(\w+)"', line)[1] for line in lines)
        return len(found)


def totals(reader):
    """Each counter's values, by the label that tells its series apart."""
    found = defaultdict(Counter)
    for resource in getattr(reader.get_metrics_data(), "resource_metrics", ()):
        for metric in (each for scope in resource.scope_metrics for each in scope.metrics):
            for point in metric.data.data_points:
                labels = map(point.attributes.get, ("reason", "output", "stage", "status"))
                found[metric.name][next(filter(None, labels), None)] += getattr(point, "value", 0)
    return found


def accounts(ledger, metrics, peak_bytes, cap_bytes):
    """Rows of a name, figures, and whether they balance."""
    return [
        *_spans_and_bytes(ledger, metrics["attribution.processor.spans"]),
        *_alerts(ledger, metrics),
        *_resources(ledger, metrics, peak_bytes, cap_bytes),
    ]


def _spans_and_bytes(ledger, counted):
    made, delivered = ledger.contents.keys(), ledger.delivered.keys()
    refused, unseen = ledger.refused - delivered, made - delivered - ledger.refused
    skipped = delivered & ledger.skipped
    seen = {
        "analyzed": delivered - skipped,
        "overload": skipped,
        "export_failed": refused,
        "memory_full": unseen,
    }
    figures = " + ".join(f"{len(ids):,} `{reason}`" for reason, ids in seen.items())
    agrees = +counted == +Counter({reason: len(ids) for reason, ids in seen.items()})
    yield "spans, as seen and as counted", f"{len(made):,} made = {figures}", agrees
    twice = ledger.delivered.total() - len(delivered)
    yield "spans delivered twice", twice, not twice
    sizes = [
        sum(ledger.contents[each].size_bytes for each in ids)
        for ids in (made, delivered, refused, unseen)
    ]
    figures = "{:,} made = {:,} delivered + {:,} refused + {:,} dropped".format(*sizes)
    yield "bytes of attributes", f"{figures}; {ledger.altered} spans altered", not ledger.altered


def _alerts(ledger, metrics):
    alerts, counted = ledger.alerts, metrics["attribution.traces.anomalous"].total()
    figures = f"{len(ledger.flagged):,} traces flagged on spans, {alerts.total():,} calls"
    agrees = ledger.flagged == alerts.keys() and alerts.total() == counted == len(alerts)
    yield "alerts", f"{figures} of `on_anomaly`, {counted:,} in the metric", agrees
    offered = ledger.delivered.keys() | ledger.refused
    missed = {root for root, trace_id in ledger.crashes.items() if trace_id not in alerts}
    figures = f"{len(ledger.crashes) - len(missed):,} alerted + {len(missed - offered):,} dropped"
    yield "crashes", f"{len(ledger.crashes):,} = {figures} for memory", not missed & offered


def _resources(ledger, metrics, peak_bytes, cap_bytes):
    complete, recorded = metrics["attribution.traces"]["complete"], ledger.recorded()
    omitted = metrics["attribution.processor.omitted"]["record_file"]
    figures = f"{complete:,} complete traces = {recorded:,} recorded + {omitted:,} omitted"
    yield "recording", figures, complete == recorded + omitted
    left = metrics["attribution.processor.memory"].total()
    figures = f"at most {peak_bytes / 2**20:.1f} of {cap_bytes / 2**20:.0f} MiB; {left} bytes left"
    yield "counted memory", figures, peak_bytes <= cap_bytes and not left
    changes = len(list(groupby(ledger.versions))) - 1
    errors = metrics["attribution.processor.errors"].total()
    yield "bundles", f"{changes} changes of version on roots", changes > 0
    yield "internal errors", errors, not errors
