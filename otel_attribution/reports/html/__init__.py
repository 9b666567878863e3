"""Analyses as one self-contained page. Python writes the data, and `assets/` draws it."""
