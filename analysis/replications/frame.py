"""What the five replications share: one table of findings, with one set of verdicts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

import pandas as pd

from marchland.analysis.reports.page import Page
from marchland.analysis.results.result import Result
from marchland.scenarios.files import note_input
from marchland.scenarios.scenario import Scenario
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Rule

Kind = TypeVar("Kind", bound=Rule)
REPRODUCED, NOT_REPRODUCED = "reproduced", "not reproduced"
NOT_COMPARABLE, NOT_IN_PAPER = "not comparable", "not in the paper"
INVENTED = (
    "These figures say nothing about the paper's. To test it, give --data. The method's page in "
    "the manual lists the files."
)


class Claim(NamedTuple):
    """One of a paper's findings beside ours.

    Attributes
    ----------
    published
        None for a check of our own, whose outcome ``ours`` then states in words.
    holds
        Whether ours agrees; None if the two cannot be compared, as when they rest on other data.
    """

    finding: str
    published: str | None
    ours: str
    holds: bool | None = None

    @property
    def verdict(self) -> str:
        """One of the four verdicts."""
        if self.published is None:
            return NOT_IN_PAPER
        if self.holds is None:
            return NOT_COMPARABLE
        return REPRODUCED if self.holds else NOT_REPRODUCED


@dataclass(frozen=True, kw_only=True, eq=False)
class Replication(Result):
    """A paper's experiment, rerun.

    Attributes
    ----------
    claims
        The paper's findings beside ours.
    invented
        Whether invented data stood in for the paper's, so that nothing can be compared.
    remark
        What the ``finding`` adds to its count of the verdicts.
    study
        The study of a user's own scenario, if that stood in. Its tables are this result's too.
    pages
        What makes each further page, by the name of its file.
    """

    COMMAND = "replicate"
    TABLES: ClassVar = {"comparison": "comparison.csv"}

    claims: Iterable[Claim]
    invented: bool = False
    remark: str = ""
    study: Result | None = field(default=None, repr=False)
    pages: Mapping[str, Callable[[], Page]] = field(default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        other_data = self.invented or self.study is not None
        claims = [each._replace(holds=None) if other_data else each for each in self.claims]
        object.__setattr__(self, "claims", claims)
        if self.study is not None:
            object.__setattr__(self, "TABLES", {**self.TABLES, **self.study.TABLES})

    def __getattr__(self, name: str) -> Any:
        study = vars(self).get("study")
        if study is None or name not in study.TABLES:
            raise AttributeError(name)
        return getattr(study, name)

    def write_files(self, folder: Path) -> None:
        for name, make in self.pages.items():
            (folder / name).write_text(make().html(), encoding="utf-8")

    @property
    def comparison(self) -> pd.DataFrame:
        """One row a claim: its ``finding``, ``published``, ``ours`` and ``verdict``."""
        rows = [(c.finding, c.published or "not given", c.ours, c.verdict) for c in self.claims]
        return pd.DataFrame(rows, columns=["finding", "published", "ours", "verdict"])

    @property
    def finding(self) -> str:
        """How many findings are reproduced, and which are not."""
        tested = [each for each in self.claims if each.verdict in (REPRODUCED, NOT_REPRODUCED)]
        missed = [each.finding for each in tested if not each.holds]
        if self.study is not None:
            text = ""
        elif self.invented:
            text = "This ran on an invented country, so it tests none of the paper."
        else:
            text = f"{len(tested) - len(missed)} of {len(tested)} comparable findings are "
            text += f"reproduced. Not reproduced: {'; '.join(missed)}." if missed else "reproduced."
        return f"{text} {self.remark}".strip()

    def start_page(self, title: str, caption: str = "") -> Page:
        """A report's opening: the finding, then the table of claims."""
        page = Page(title, self.finding, kind="Replication")
        if self.invented:
            page.caution(INVENTED)
        page.heading("Published and ours")
        page.table(self.comparison.rename(columns=str.capitalize), caption)
        return page


def data_files(data: Path, *names: str) -> tuple[Path, ...]:
    """The files that a replication needs, inside the user's ``--data`` folder."""
    missing = [name for name in names if not (data / name).exists()]
    if missing:
        raise MarchlandError(
            f"{data} lacks {', '.join(missing)}. The paper's page under docs/ says where each is "
            "published. Leave out --data to use the invented country."
        )
    for name in names:
        note_input(data / name)
    return tuple(data / name for name in names)


def with_rule(scenario: Scenario, keys: Mapping[str, Any]) -> tuple[Scenario, str]:
    """The scenario with a rule of these keys alone, unless it has that type, and a word on that."""
    if any(section.type == keys["type"] for section in scenario.rule_settings.values()):
        return scenario, ""
    if scenario.history is None:
        raise MarchlandError(
            'This study needs past events. Add a [history] with files = ["a.csv"].'
        )
    changes = {"rules": {"violence": keys}, "interventions": None, "run.outcomes": None}
    told = f"The scenario has no {keys['type']!r} rule, so one with the defaults ran on its data."
    return scenario.with_settings(changes), told


def rule_of(scenario: Scenario, kind: type[Kind], type_name: str) -> Kind:
    """The scenario's fitted rule of one kind."""
    for rule in scenario.setup.rules.values():
        if isinstance(rule, kind):
            return rule
    raise MarchlandError(
        f'The scenario has no rule with type = "{type_name}". Give its rule for events that type.'
    )
