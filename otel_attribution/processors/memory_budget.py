"""How `max_memory_bytes` is shared out. Every fraction of it is here."""

# The sizes of our own objects, rounded up.
TRACE_BYTES = 1800
LINK_BYTES = 700
STUB_BYTES = 1200
REPORT_STEP_BYTES = 600
# Room for what the worker may make of any queued start or end, even under overload.
MESSAGE_BYTES = TRACE_BYTES + LINK_BYTES
# The ids of traces that lost a span are kept beside the cap, in about 1 MB.
MAX_LOST_TRACES = 4096


class MemoryBudget:
    """In bytes. As memory fills, waiting is given up first, then scores, and spans last."""

    def __init__(self, cap: int) -> None:
        # Limits on the total of all that is queued or held.
        self.unchecked = cap // 2  # Below it, the app may queue `credit` more without a check.
        self.credit = cap // 16
        self.gateway_pause = cap * 11 // 16  # `held` and one export batch, short of `overload`.
        self.file_pause = cap * 11 // 16  # Above it, nothing more is queued for a file.
        self.overload = cap * 3 // 4  # Above it, spans are exported unscored.
        self.cap = cap  # Above it, new spans are dropped.

        # Limits on each part.
        self.held = cap * 5 // 8  # Above it, held spans are exported early,
        self.held_target = self.held * 3 // 4  # down to this, so the next span finds room.
        self.file_queue = cap // 8  # For each file.
        self.alert_queue = cap // 16  # For `on_anomaly`, and again for evaluation events.
        self.observer_backlog = cap // 32
        self.worker_batch = min(cap // 16, 2**20)  # So much in a queue wakes its thread at once.
        self.sender_batch = cap // 16
        self.sender_backlog = cap // 8  # Above it, requests to a working backend grow.

        # The gateway's, in addition to the cap.
        self.gateway_backlog = min(cap // 16, 2 * 2**20)  # Fed to the worker and not yet read.
        self.gateway_queue = cap // 8
        self.trace_requests = cap // 8
        self.relayed_requests = cap // 16
        self.grpc_reads = cap // 4  # Each may be as large as the limit on a request.
