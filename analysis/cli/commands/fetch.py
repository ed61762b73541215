"""``marchland fetch``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import facts, options


@click.command()
@click.argument("service", type=click.Choice(["ucdp", "acled"], case_sensitive=False))
@click.option("--country", required=True, help="The country's name, or UCDP's number for it.")
@click.option("--since", metavar="YYYY-MM", help="First month or day.")
@click.option("--until", metavar="YYYY-MM", help="Last month or day.")
@click.option("--release", help="UCDP's release, such as 26.1 (the default) or 26.0.3.")
@click.option(
    "--candidates/--no-candidates",
    default=True,
    help="Add UCDP's provisional monthly releases after the yearly one (the default).",
)
@click.option(
    "--url", help="The service's address, if not the usual one. It gets your credentials."
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=".",
    help="A .csv file, or a folder for SERVICE-COUNTRY.csv. By default, this folder.",
)
@options.as_json
def command(service: str, country: str, as_json: bool, **choices: Any) -> None:
    """Download a country's events from UCDP or ACLED.

    Credentials come from the environment: UCDP_ACCESS_TOKEN, or ACLED_USERNAME and ACLED_PASSWORD.
    """
    from marchland.scenarios.services.fetch import fetch

    download = fetch(service, country, progress=True, **choices)
    if not as_json:
        facts.show(download.receipt.facts())
    result = {"file": download.path, **download.receipt.as_dict()}
    options.announce(result, f"\nWrote {download.path}", None, as_json)
