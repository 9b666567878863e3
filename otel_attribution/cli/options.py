"""Options and types that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, allow_dash=True, readable=False)
