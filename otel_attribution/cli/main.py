"""The `otel-attribution` command. Each module in `commands` is a subcommand of the same name."""

import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from otel_attribution._internal.errors import AttributionError
from otel_attribution.cli import commands, output

_BAD_INPUT = 2
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = (module.name for module in pkgutil.iter_modules(commands.__path__))
        return sorted(name for name in names if not name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{commands.__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """The one place where an error that the user can fix becomes a line and an exit code."""
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            output.discard_stdout()
            ctx.exit(0)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except (AttributionError, OSError) as error:
            output.tell("error", _describe(error))
            ctx.exit(_BAD_INPUT)
        return result


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="otel-attribution", message="%(package)s %(version)s")
def main() -> None:
    """Find the step that broke an LLM agent's run.

    New here? Try `otel-attribution demo`, then `otel-attribution analyze` on your own traces.
    """
