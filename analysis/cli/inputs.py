"""The commands that prepare inputs: ``inspect``, ``new`` and ``fetch``."""

from pathlib import Path
from typing import Any

import click

from marchland.analysis.cli import options


@click.command("inspect")
@click.argument("files", nargs=-1, required=True, type=options.INPUT)
@options.reading(districts=False)
@options.pairs(
    "--where",
    "where",
    metavar="COLUMN=VALUE",
    help="Keep only these rows of a district table. May be repeated.",
)
@options.as_json
def inspect_command(
    files: tuple[Path, ...],
    districts: tuple[Path, ...] | None,
    keys: dict[str, Any],
    where: dict[str, str],
    as_json: bool,
) -> None:
    """Show what is understood of events, counts, boundaries, a district table or a map."""
    from marchland.scenarios.inspection import inspect

    found = inspect(files, districts, where=where, **keys)
    if as_json:
        summaries = [{"kind": each.kind, **each.summary} for each in found]
        options.announce(summaries[0] if len(found) == 1 else summaries, "", None, as_json)
        return
    for each in found:
        options.show(each.facts)
        click.echo(nl=each is not found[-1])


@click.command("new")
@options.events
@options.reading(districts=True)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="scenario.toml",
    show_default=True,
    help="A .toml file, or a folder for scenario.toml.",
)
@click.option("--force", is_flag=True, help="Replace a scenario that is there already.")
@options.as_json
def new_command(
    events: tuple[Path, ...],
    districts: tuple[Path, ...],
    keys: dict[str, Any],
    out: Path,
    force: bool,
    as_json: bool,
) -> None:
    """Write a commented scenario for your own events and districts."""
    from marchland.scenarios.starter import new_scenario

    new = new_scenario(events, districts, out=out, force=force, **keys)
    receipt = new.history.receipt
    if not as_json:
        options.show(receipt.facts() | new.history.districts.facts())
    sentence = f'\nWrote {new.path}. Next: marchland run "{new.path}"'
    options.announce({"scenario": new.path, **receipt.as_dict()}, sentence, None, as_json)


@click.command("fetch")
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
def fetch_command(service: str, country: str, as_json: bool, **choices: Any) -> None:
    """Download a country's events from UCDP or ACLED.

    Credentials come from the environment: UCDP_ACCESS_TOKEN, or ACLED_USERNAME and ACLED_PASSWORD.
    """
    from marchland.scenarios.services.fetch import fetch

    download = fetch(service, country, progress=True, **choices)
    if not as_json:
        options.show(download.receipt.facts())
    result = {"file": download.path, **download.receipt.as_dict()}
    options.announce(result, f"\nWrote {download.path}", None, as_json)
