"""DUOTRACE's replay augmentation: a language model solves recorded tasks again.

`sources` picks the runs; `recordings` stands in for their tools, matching calls by `arguments`;
`replay` lets the model play; `answers` checks how it ended, by `facts` and `arithmetic`; `spans`
writes it down; `alignment` measures it; `batch` runs many. All compare text as `terms`.
"""
