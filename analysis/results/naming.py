"""A study's tables and texts without the names that its page may not show."""

from collections.abc import Iterable

import pandas as pd

from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.page import Page
from marchland.scenarios.scenario import Scenario
from marchland.simulation.rule import Basis


class Redaction:
    """Takes communities' names out of texts. Texts that differed still differ, by a number."""

    def __init__(self, scenario: Scenario) -> None:
        self.disclosure, self._given = Disclosure.of(scenario), dict[str, str]()

    def __call__(self, text: str) -> str:
        """The text as a page may show it."""
        if (shown := self.disclosure.redacted(text)) == text:
            return text
        if text not in self._given:
            alike = sum(each.startswith(shown) for each in self._given.values())
            self._given[text] = f"{shown} ({alike + 1})" if alike else shown
        return self._given[text]

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table as a page may show it."""
        table = table.copy()
        for name in table.select_dtypes(exclude=["number", "bool"]):
            texts = (each for each in table[name].unique() if isinstance(each, str))
            table[name] = table[name].replace({t: self(t) for t in texts if self(t) != t})
        return table.rename(columns=self)


def add_basis(page: Page, scenario: Scenario, entries: Iterable[Basis]) -> None:
    """Add what is fitted and what assumed, as a page may show it."""
    shown = Disclosure.of(scenario).redacted
    page.basis(Basis(each.status, shown(each.subject), shown(each.detail)) for each in entries)
