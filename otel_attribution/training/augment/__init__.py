"""DUOTRACE's replay augmentation: a language model solves recorded tasks again.

`sources` picks the runs, `replay` prompts the model, `recorded_calls` answers its tool calls,
`answers` checks how it ended, `spans` writes the result, and `batch` runs many replays.
"""
