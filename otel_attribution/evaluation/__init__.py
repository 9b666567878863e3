"""How often the reports agree with labels, beside simple rules. Needs no torch."""
