"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress


@contextmanager
def progress_bar(label: str, total: int, show: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar by a number of units."""
    with Progress(console=Console(stderr=True), disable=not show, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total)
        yield lambda units: bar.advance(task, units)
