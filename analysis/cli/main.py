"""The ``marchland`` command: gathers the subcommands, and turns errors into messages."""

import atexit
import errno
import gc
import logging
import os
import sys
from typing import Any

import click

from marchland import __version__
from marchland.analysis.cli import app, forecasts, inputs, papers, planning, studies
from marchland.analysis.cli.precompile import Precompiler
from marchland.simulation.errors import MarchlandError

# A command imports its job only when it is called, so that --help is instant.
COMMANDS = [
    each
    for module in (app, forecasts, inputs, papers, planning, studies)
    for each in vars(module).values()
    if isinstance(each, click.Command)
]


class _Commands(click.Group):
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


@click.group(
    cls=_Commands, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__)
def cli() -> None:
    """Simulate, forecast and explain armed conflict, district by district.

    Start with `marchland demo`.
    """


def main() -> None:
    """Run the command line."""
    # Our matrices are small, so further threads only spin. Cores are shared out by --workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Libraries' objects last for the whole command, and searching them for garbage is slow.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    # A name that the terminal cannot show must not end a finished run with an error.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    compiling = logging.getLogger("marchland.simulation.kernels")
    compiling.setLevel(logging.INFO)
    compiling.addHandler(logging.StreamHandler())
    compiling.addHandler(Precompiler())
    cli(prog_name="marchland")
