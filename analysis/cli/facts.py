"""Labeled facts on the terminal."""

import shutil
import textwrap
from collections.abc import Mapping

import click

LABEL_WIDTH = 20


def show(facts: Mapping[str, str]) -> None:
    """Print labels and their texts in two columns."""
    width = max(shutil.get_terminal_size((100, 24)).columns - 1, 3 * LABEL_WIDTH)
    indent = " " * (LABEL_WIDTH + 2)
    for label, text in facts.items():
        # A name in a file must not be able to steer the terminal.
        plain = "".join(letter if letter.isprintable() else " " for letter in text)
        line = f"{label + ':':{LABEL_WIDTH + 1}} {plain}"
        click.echo(textwrap.fill(line, width, subsequent_indent=indent, break_on_hyphens=False))
