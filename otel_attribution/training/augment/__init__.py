"""DUOTRACE's replay augmentation: a language model solves recorded tasks again.

`sources` picks the runs and `recordings` stands in for their tools; `replay` lets the model play;
`answers` checks how it ended; `spans` writes it down; `alignment` measures it; `batch` runs many.
"""
