"""Calls to a language model, for the judge, the error graph and `augment`.

`runner` runs the work on threads behind a `breaker`; `cache` answers what was asked before;
`client` makes the other calls, with retries, within a `budget`; `batch` uses files instead.
"""
