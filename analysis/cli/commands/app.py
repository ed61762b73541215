"""``marchland app``."""

import webbrowser
from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options


@click.command()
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
@options.settings
def command(scenario: Path | None, opens: bool, **choices: Any) -> None:
    """Watch, question and build a model in your browser.

    Without a scenario it opens on an invented country, with five lessons.
    """
    from marchland.analysis.app.server import EVERYWHERE, serve

    def ready(address: str) -> None:
        click.echo(f"Open {address} (Ctrl+C stops the app)")
        if choices["host"] in EVERYWHERE:
            click.echo("Others put this machine's network address in place of localhost.")
        if opens:
            webbrowser.open(address)

    serve(scenario, ready=ready, **choices)
