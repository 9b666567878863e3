"""A language model's second opinion on a run, from the few steps that the ranker suspects."""
