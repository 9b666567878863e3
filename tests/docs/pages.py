"""The manual's pages, by their path from the repository's root."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in [
        ROOT / "README.md",
        ROOT / "examples/README.md",
        *sorted(ROOT.glob("docs/**/*.md")),
    ]
}
