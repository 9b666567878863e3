"""The tools and the check that the three framework examples share."""

from otel_attribution import record_outcome

INSTRUCTIONS = "Tell the customer on which day their order arrives."
QUESTION = "Where is order A-1?"
DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday")


def lookup_order(order_id: str) -> str:
    """Look up an order's parcel."""
    return "shipped as P-7"


def track_parcel(parcel: str) -> str:
    """Ask the carrier when a parcel arrives."""
    return "Error: the carrier answered 503"  # Nothing raises, so no span is marked as failed.


def check(answer: str) -> None:
    """Optional: an app that can tell a bad answer says so, and the run is traced to its cause."""
    record_outcome(any(day in answer for day in DAYS))
    print(answer)
