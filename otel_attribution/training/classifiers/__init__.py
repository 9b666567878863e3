"""Fitting the bundled classifiers."""
