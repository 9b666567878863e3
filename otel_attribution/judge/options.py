"""The settings of a judge that reads files, named after the flags that set them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class JudgeOptions:
    judge: str
    strategy: str
    guidance: str | None
    taxonomy: str | None
    no_distill: bool
    max_prompt_tokens: int | None
    max_dollars: float
    call_timeout: float
    concurrency: int
    write_requests: Path | None
    read_replies: tuple[Path, ...]
    judge_all: bool = True
    graph: Path | None = None
    verdicts: Path | None = None
