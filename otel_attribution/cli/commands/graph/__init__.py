"""`graph`: build, validate and show the graph of which errors lead to which."""

import click

from otel_attribution.cli.commands.graph import build, show, validate


@click.group("graph", commands=[build.command, validate.command, show.command])
def command() -> None:
    """Learn which errors lead to which, and what to repair first."""
