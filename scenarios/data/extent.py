"""Which parts of a map the events speak of: each district's country, and what is unreported.

Wars do not stop dead at the borders of provinces, but downloads do. So provinces with no row are
unreported if many of their districts adjoin violent ones, whose other neighbors mostly have rows.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from marchland.scenarios.data.receipt import counted, listed
from marchland.scenarios.geography.districts import Districts
from marchland.scenarios.geography.names import NOT_FOUND, province_key, same_country
from marchland.scenarios.readers.events import Events
from marchland.scenarios.readers.labels import categories, distinct, per_label
from marchland.simulation.arrays import Array
from marchland.simulation.distance import unit_vectors

#: A country's silence is not peace if peace would give it less often than this.
IMPLAUSIBLE = 1e-5
#: Downloads ask for few provinces, and a whole country's events seldom lie in so small a share.
FEW_PROVINCES = 0.25
#: So the silence of the others takes little to doubt beside a few, and much beside many.
BESIDE_FEW, BESIDE_MANY = 0.05, 1e-7
#: The least share of a country's districts that a download of some provinces leaves silent.
SILENT_SHARE = 0.2
#: A map that names no country is one country's if that has this share of the events on it.
ONE_COUNTRY = 0.97


def covering_countries(events: Events, districts: Districts) -> Sequence[str]:
    """The country whose coverage each district has.

    It is the one that the map gives, or that of most of its rows, or of the nearest rows.
    """
    frame, names = events.frame, events.frame["country"].cat.categories
    world = districts.world
    position, country = frame["position"].to_numpy(), frame["country"].cat.codes.to_numpy()
    cells = (position * len(names) + country)[position != NOT_FOUND]
    votes = np.bincount(cells, minlength=len(world) * len(names)).reshape(len(world), -1)
    heard = votes.any(axis=1)
    if world.centers is not None and votes.any(axis=0).sum() > 1 and not heard.all():
        from scipy.spatial import KDTree

        points = unit_vectors(world.centers.T).T
        votes[~heard] = votes[heard][KDTree(points[heard]).query(points[~heard])[1]]
    tie_break = votes.sum(axis=0) / (votes.sum() + 1)  # Always less than one vote.
    voted, stated = (
        names[(votes + tie_break).argmax(axis=1)],
        districts.countries or [""] * len(world),
    )
    spelled = {
        own: name
        for own in set(stated) - {""}
        for name in events.countries
        if same_country(own, name)
    }
    return [spelled.get(own, name) for own, name in zip(stated, voted, strict=True)]


def shown_countries(
    covering: Sequence[str], events: Events, districts: Districts
) -> tuple[str, ...]:
    """Each district's country for tables: the map's name for it, or else the events'."""
    shares = events.frame["country"].value_counts(normalize=True)
    if districts.countries is None and shares.iloc[0] >= ONE_COUNTRY:
        return (shares.index[0],) * len(covering)
    stated = districts.countries or covering
    return tuple(own or other for own, other in zip(stated, covering, strict=True))


def unplaced_areas(
    rows: pd.DataFrame, districts: Districts, countries: Sequence[str]
) -> tuple[Array, tuple[str, ...], tuple[str, ...]]:
    """The area of each row that no district holds, and each area's province and country."""
    homes = dict(zip(districts.world.provinces or (), countries, strict=False))
    names = sorted(set(countries))

    def home(province: str, country: str) -> str:
        alike = (name for name in names if len(names) == 1 or same_country(name, country))
        return homes[province] if province else next(alike, "")

    codes, labels = distinct(rows["area"], rows["country"])
    pairs = [(province, home(province, country)) for province, country in labels]
    areas = sorted(set(pairs))
    provinces, within = zip(*areas, strict=True)
    return np.array([areas.index(pair) for pair in pairs])[codes], provinces, within


def _unreported(events: Events, districts: Districts, own: pd.Series) -> Array:
    """Which districts lie in unreported provinces or countries. ``own`` is each row's province."""
    world, position = districts.world, events.frame["position"].to_numpy()
    countries, provinces = _areas(districts)
    silent = ~np.isin(provinces, own.unique()) & (provinces != "")
    active = np.isin(np.arange(len(world)), position) & ~silent
    pairs, gone = world.layer().links()[0], np.zeros(len(world), dtype=bool)
    for country in np.unique(countries):
        within = countries == country
        if not _is_absent(events, country, np.flatnonzero(within)):
            if silent[within].mean() >= SILENT_SHARE:
                heard = len({*provinces[within & ~silent]}) / len({*provinces[within]})
                limit = BESIDE_FEW if heard <= FEW_PROVINCES else BESIDE_MANY
                if _chance_of_silence(pairs, active & within, silent & within) < limit:
                    gone |= silent & within
        elif (
            not len(events.coverage.days([country]))
            or _chance_of_silence(pairs, active & ~within, within) < IMPLAUSIBLE
        ):
            gone |= within
    return gone & ~gone.all()


def _areas(districts: Districts) -> tuple[Array, Array]:
    """Each district's country, and its province or else that country."""
    countries = np.array(districts.countries or [""] * len(districts.world))
    return countries, np.array(districts.world.provinces or countries)


def _in_words(districts: Districts, gone: Array) -> str:
    countries, provinces = _areas(districts)
    names = np.where(np.isin(countries, countries[gone]), provinces, countries)[~gone]
    return (
        f"The data speak only of {listed(sorted(set(names)))}. The map's other "
        f"{counted(gone.sum(), districts.level)} look unreported, not peaceful"
    )


def with_unreported_unknown(events: Events, districts: Districts) -> Events:
    """Placed events, by which the counts of unreported districts are unknown."""
    gone = _unreported(events, districts, _provinces_of(events.frame, _areas(districts)[1]))
    if not gone.any():
        return events
    silent = np.setdiff1d(np.flatnonzero(gone), events.frame["position"]).tolist()
    unknown = tuple(sorted({*events.unknown_districts, *silent}))
    return replace(events, unknown_districts=unknown).noting(f"{_in_words(districts, gone)}.")


def reported(events: Events, districts: Districts) -> tuple[Events, Districts]:
    """Placed events and their districts, without the provinces and countries left unreported."""
    world, frame, provinces = districts.world, events.frame, _areas(districts)[1]
    position, own = frame["position"].to_numpy(), _provinces_of(frame, provinces)
    if not (gone := _unreported(events, districts, own)).any():
        return events, districts
    kept, moved = set(provinces[~gone]), np.where(gone, NOT_FOUND, np.cumsum(~gone) - 1)
    position = np.append(moved, NOT_FOUND)[position]
    area = own.where((position == NOT_FOUND) & own.isin(kept & {*(world.provinces or ())}), "")
    note = f"{_in_words(districts, gone)}, and are left out."
    unknown = tuple(int(moved[at]) for at in events.unknown_districts if not gone[at])
    frame = frame.assign(position=position, area=area)
    smaller = replace(districts.only(~gone), whole=districts, left_out=note)
    return replace(events, frame=frame, unknown_districts=unknown), smaller


def _is_absent(events: Events, country: str, own: Array) -> bool:
    """Whether no row names a country of the map, and hardly any lies in its districts."""
    # A source may file a country's events under a neighbor's name, as UCDP does Kosovo's.
    if not country or events.frame["position"].isin(own).mean() > 1 - ONE_COUNTRY:
        return False
    return not any(same_country(country, each) for each in events.countries)


def _provinces_of(frame: pd.DataFrame, provinces: Array) -> pd.Series:
    """The province that each row names, since coordinates stray over borders, or else lies in."""
    names, code = np.unique(np.append(provinces, ""), return_inverse=True)
    keys = pd.Series(range(len(names)), map(province_key, names))
    lone = keys[~keys.index.duplicated(keep=False) & (names != "")].to_dict()
    named = per_label(lambda name: lone.get(province_key(name), NOT_FOUND), frame["province"])
    position = frame["position"].to_numpy()
    wider = per_label(lambda area: np.searchsorted(names, area), frame["area"])
    lies = np.where(position == NOT_FOUND, wider.clip(max=len(names) - 1), code[position])
    return pd.Series(categories(list(names), np.where(named == NOT_FOUND, lies, named)))


def _chance_of_silence(pairs: Array, active: Array, silent: Array) -> float:
    """The chance that the silent districts beside active ones would all have no row."""
    beside = np.zeros(len(active), dtype=bool)
    beside[pairs[active[pairs[:, ::-1]]]] = True
    share = (active & beside).sum() / ((beside & ~silent).sum() + 2)
    return float((1 - share) ** (beside & silent).sum())
