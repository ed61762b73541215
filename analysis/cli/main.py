"""The ``marchland`` command: finds the subcommands, and turns errors into messages."""

import errno
import sys
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

import click

from marchland import __version__
from marchland.analysis.cli import commands
from marchland.simulation.errors import MarchlandError


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return import_module(f"{commands.__name__}.{cmd_name}").command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except MarchlandError as error:
            raise click.ClickException(str(error)) from None
        except KeyboardInterrupt:
            click.echo("\nStopped. Earlier results are untouched.", err=True)
            ctx.exit(130)
        except MemoryError:
            raise click.ClickException("Out of memory. Ask for a smaller run.") from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise
            place = f"{error.filename}: " if error.filename else ""
            reason = error.strerror or error
            raise click.ClickException(f"{place}{reason}. Earlier results are untouched.") from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def cli() -> None:
    """Simulate, forecast and explain armed conflict, district by district.

    Start with `marchland demo`.
    """


def main() -> None:
    """Run the command line."""
    # A name that the terminal cannot show must not end a finished run with an error.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    cli(prog_name="marchland")
