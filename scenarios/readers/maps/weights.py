"""Every expert's answers on every link, and the weights that a panel or a redraw of it gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from marchland.scenarios.readers.maps.contents import MISSING, Contents, number_in
from marchland.scenarios.readers.maps.fuzzy import NO_LINK, SLIVER, UNSURE, Scale, signed_word
from marchland.simulation.arrays import Array
from marchland.simulation.errors import MarchlandError, suggestion, unknown
from marchland.simulation.rules.cognitive_map.concept_map import ConceptMap

if TYPE_CHECKING:
    import pandas as pd

Combine = Literal["mean", "median", "mean_of_all", "mean_of_drawn"]
MAX_ANSWERS = 20_000_000
REDRAWS = 200


@dataclass(frozen=True, kw_only=True, eq=False)
class ExpertPanel:
    """What each expert said of each link.

    Parameters
    ----------
    source, target
        Positions in ``concepts``, shape (link,).
    answers
        Shape (expert, link). Weights or, with a ``scale``, positions among its terms. NaN where an
        expert gave no answer.
    """

    concepts: tuple[str, ...]
    experts: tuple[str, ...]
    source: Array
    target: Array
    answers: Array
    scale: Scale | None
    combine: Combine

    def weights(self, draw: int | None = None) -> Array:
        """Each link's weight, from the panel itself or from bootstrap redraw number ``draw``.

        A link on which no redrawn expert gave an answer keeps the whole panel's weight.
        """
        if draw is None:
            return self._whole
        count = len(self.experts)
        if count < 2:
            raise MarchlandError(
                "Resampling needs two or more experts, and this map has one. Give ratings, a "
                "workbook with a sheet for each participant, or a folder with a file for each."
            )
        weights = self._combined(
            self.answers[np.random.default_rng(draw).integers(count, size=count)]
        )
        return np.where(np.isnan(weights), self._whole, weights)

    def map(self, draw: int | None = None) -> ConceptMap:
        """The map that :meth:`weights` gives. Every redraw has the same concepts and links."""
        weights = np.zeros((len(self.concepts),) * 2)
        linked = np.zeros(weights.shape, dtype=bool)
        weights[self.source, self.target] = self.weights(draw)
        linked[self.source, self.target] = True
        return ConceptMap(self.concepts, weights, linked)

    def ranges(self) -> dict[tuple[str, str], tuple[float, float]]:
        """Each link's lowest and highest weight, by any one expert who gave an answer or by all."""
        alone = np.array([self._combined(own[None]) for own in self.answers])
        silent = np.isnan(self.answers)
        if self.scale is not None:
            silent |= self.answers == self.scale.terms.index(UNSURE)
        elif self.combine == "mean_of_drawn":
            silent |= self.answers == 0
        given = np.where(silent, self._whole, alone)
        ends = (
            np.minimum(given.min(axis=0), self._whole),
            np.maximum(given.max(axis=0), self._whole),
        )
        return {
            (self.concepts[source], self.concepts[target]): (round(low, 9), round(high, 9))
            for source, target, low, high in zip(
                self.source, self.target, *(each.tolist() for each in ends), strict=True
            )
        }

    def agreement(self) -> "pd.DataFrame":
        """A row for each link, with its weight and how far the experts agree on it.

        ``positive``, ``negative``, ``none`` and ``unsure`` count experts, and ``entropy_bits`` is
        the entropy of their answers. Over 200 redraws of the panel, the weight has the standard
        deviation ``error`` and lies between ``low`` and ``high`` in 90%.
        """
        import pandas as pd

        names = np.array(self.concepts, dtype=object)
        table = pd.DataFrame(
            {"source": names[self.source], "target": names[self.target], "weight": self._whole}
        )
        if len(self.experts) < 2:
            return table
        values, unsure = self.answers, np.zeros(self.answers.shape, dtype=bool)
        if self.scale is not None:
            codes = np.nan_to_num(self.answers, nan=-1).astype(int)
            values = np.append(self.scale.centers, [0, 0, np.nan, np.nan])[codes]
            unsure = codes == len(self.scale.terms) - 1
        counted = {"positive": values > 0, "negative": values < 0, "none": values == 0}
        for name, which in {**counted, "unsure": unsure}.items():
            table[name] = which.sum(axis=0)
        table["entropy_bits"] = [self._entropy(column) for column in self.answers.T]
        redrawn = np.array([self.weights(draw) for draw in range(REDRAWS)])
        table["error"] = redrawn.std(axis=0).round(12)
        table["low"], table["high"] = np.quantile(redrawn, [0.05, 0.95], axis=0)
        return table

    def _entropy(self, answers: Array) -> float:
        given = answers[~np.isnan(answers)]
        fcmpy = self.scale is not None and self.scale.settings.method == "fcmpy"
        if self.scale is not None and not fcmpy:
            given = given[given != len(self.scale.terms) - 1]
        shares = np.unique(given, return_counts=True)[1] / len(answers if fcmpy else given)
        return float(shares @ np.log2(1 / shares))

    @cached_property
    def _whole(self) -> Array:
        return self._combined(self.answers)

    def _combined(self, answers: Array) -> Array:
        given = ~np.isnan(answers)
        if self.scale is not None:
            terms, links = len(self.scale.terms), answers.shape[1]
            cells = (np.arange(links) * terms + answers)[given].astype(int)
            votes = np.bincount(cells, minlength=links * terms).reshape(links, terms)
            return np.array([self.scale.weight(tuple(v), len(answers)) for v in votes.tolist()])
        if self.combine == "median":
            middle = (given.sum(axis=0) - np.array([[1], [0]])).clip(0) // 2
            return np.take_along_axis(np.sort(answers, axis=0), middle, axis=0).mean(axis=0)
        counted = {"mean": given, "mean_of_drawn": given & (answers != 0)}
        count = counted[self.combine].sum(axis=0) if self.combine in counted else len(answers)
        mean = np.nansum(answers, axis=0) / np.maximum(count, 1)
        return np.where(given.any(axis=0), mean, np.nan)


def expert_panel(
    contents: Contents,
    scale: Scale,
    *,
    file: str,
    combine: Combine,
    participant: str | None,
    transpose: bool,
    divide_by: float,
) -> ExpertPanel:
    """Read the answers in a file as weights or as ratings, and check them."""
    experts = contents.experts
    if participant is not None:
        if participant not in experts:
            raise unknown("participant", participant, filter(None, experts))
        experts = {participant: experts[participant]}
    rated = _are_ratings(contents, scale)
    values = {
        text: _term(text, location, scale) if rated else _weight(text, location, divide_by)
        for text, location in contents.locations.items()
    }
    named = {name for expert in experts.values() for name in expert.concepts}
    concepts = tuple(name for name in contents.concepts if name in named)
    number = {name: index for index, name in enumerate(concepts)}
    drawn = {link for expert in experts.values() for link in expert.answers}
    links = sorted(drawn, key=lambda link: (number[link[0]], number[link[1]]))
    if len(links) * len(experts) > MAX_ANSWERS:
        raise MarchlandError(
            f"Experts times links may be at most {MAX_ANSWERS:,}. Split the panel."
        )
    column = {link: index for index, link in enumerate(links)}
    ends = np.array([[number[end] for end in link] for link in links], dtype=int).reshape(-1, 2)
    answers = np.full((len(experts), len(links)), np.nan)
    for row, expert in zip(answers, experts.values(), strict=True):
        if not rated:
            # Someone who drew both concepts but no arrow says that there is no link.
            has = np.array([name in expert.concepts for name in number])
            row[has[ends].all(axis=1)] = 0
        row[[column[link] for link in expert.answers]] = [
            values[a] for a in expert.answers.values()
        ]
    if rated:
        silent = np.isnan(answers) | (answers == scale.terms.index(UNSURE))
        kept = (answers < len(scale.centers)).any(axis=0)
    else:
        silent, kept = np.isnan(answers), np.nan_to_num(answers).any(axis=0)
        # A list of every pair is a matrix in long form, whose zeros are not links.
        kept |= contents.zero_links and len(links) < max(len(number) * (len(number) - 1), 3)
    if not rated or scale.settings.method == "paper":
        for link in np.flatnonzero(silent.all(axis=0)):
            raise MarchlandError(
                f"{file}: the link from {links[link][0]!r} to {links[link][1]!r} has no weight, as "
                "every answer on it is unsure or missing. Fill it in, or remove the link."
            )
    source, target = ends[kept].T[:: -1 if transpose else 1]
    order = np.lexsort((target, source))
    return ExpertPanel(
        concepts=concepts,
        experts=tuple(experts),
        source=source[order],
        target=target[order],
        answers=answers[:, kept][:, order],
        scale=scale if rated else None,
        combine=combine,
    )


def _are_ratings(contents: Contents, scale: Scale) -> bool:
    """Whether the answers are words. "Unsure" and "none" also occur among numbers."""
    texts = [text for text in contents.locations if scale.settings.terms or number_in(text) is None]
    strengths = range(len(scale.centers))
    words = sum(scale.number(text) in strengths for text in texts)
    numbers = [number_in(text) for text in contents.locations if text not in MISSING]
    return set(numbers) == {None} or 0 < words >= sum(map(bool, numbers)) / 2


def _term(text: str, location: str, scale: Scale) -> float:
    term = scale.number("0" if number_in(text) == 0 and scale.number(text) is None else text)
    if term is None and text not in MISSING:
        words = dict.fromkeys(each.lstrip("+-") for each in scale.terms if each != SLIVER)
        hint = "Give all links as words, or all as numbers." if number_in(text) else ""
        raise MarchlandError(
            f"{location}: {text[:60]!r} is not a rating. "
            f"{hint or suggestion(signed_word(text)[1], words)} Other terms go in ratings.terms."
        )
    return np.nan if term is None else term


def _weight(text: str, location: str, divide_by: float) -> float:
    value, word = number_in(text), signed_word(text)[1]
    if text in MISSING or word == UNSURE:
        return np.nan
    if value is None and word != NO_LINK:
        raise MarchlandError(
            f"{location}: {text[:60]!r} is not a weight. Give all links as numbers between -1 "
            "and 1, or all as ratings from very low to very high. Other terms go in ratings.terms."
        )
    if abs(value or 0) > divide_by:
        raise MarchlandError(
            f"{location}: the weight {text} is not between -{divide_by:g} and {divide_by:g}. "
            "Correct it or, if the scale runs further, set divide_by to its top."
        )
    return (value or 0.0) / divide_by
