"""``marchland app``."""

import gc
import signal
import webbrowser
from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options, precompile


@click.command("app")
@click.argument("scenario", type=options.INPUT, required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 takes any."
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="0.0.0.0 shares the app with everyone on your network.",
)
@click.option("--open", "opens", is_flag=True, help="Open it in your browser.")
@options.seed
@options.rules
@options.settings
def app_command(scenario: Path | None, opens: bool, **choices: Any) -> None:
    """Watch, question and build a model in your browser.

    Without a scenario it opens on an invented country, with five lessons. It also takes a zip
    that it saved, or a cognitive map's file.
    """
    if scenario is None:
        precompile.start_early()
    gc.disable()  # Loading makes little garbage, and looking for it takes half a second.
    from marchland.analysis.app.server import serve

    def ready(address: str) -> None:
        gc.freeze()
        gc.enable()
        click.echo(f"Open {address} (Ctrl+C stops the app)")
        if choices["host"] in ("0.0.0.0", "::"):
            click.echo("Others on your network open the same port at this machine's address.")
        if opens:
            webbrowser.open(address)

    # An orderly exit removes visitors' uploads.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve(scenario, ready=ready, **choices)
    except KeyboardInterrupt:
        click.echo("Stopped.", err=True)
    finally:
        signal.signal(signal.SIGTERM, previous)
        gc.enable()
