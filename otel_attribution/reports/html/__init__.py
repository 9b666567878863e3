"""Analyses as one self-contained page. Python writes the data, and `assets/` draws it."""

from otel_attribution.reports.html.page import Page

__all__ = ["Page"]
