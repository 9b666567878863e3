"""Hold spans by trace, and decide when each is exported. No threads, no SDK and no real time.

Start with `states` and `release_policy`. docs/architecture.md explains how the modules fit.
"""
