"""Calls to a language model, for the judge, the error graph and `augment`."""
