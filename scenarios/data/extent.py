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

#: Silence is not peace if peace would give it less often than this.
IMPLAUSIBLE = 1e-5
#: The least share of a map's districts that a download of some provinces leaves silent.
SILENT_SHARE = 0.2
#: A map that names no country is one country's if that has this share of the events on it.
ONE_COUNTRY = 0.98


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


def reported(events: Events, districts: Districts) -> tuple[Events, Districts]:
    """Placed events and their districts, without the provinces and countries left unreported."""
    world = districts.world
    provinces = np.array(world.provinces or districts.countries or [""] * len(world))
    frame, absent = events.frame, _absent_countries(events, districts)
    position, own = frame["position"].to_numpy(), _provinces_of(frame, provinces)
    silent = ~np.isin(provinces, own.unique()) & (provinces != "")
    active = np.isin(np.arange(len(world)), position) & ~silent
    pairs, _ = world.layer().links()
    gone = absent | (silent & _stops_dead(pairs, active, silent & ~absent))
    if not gone.any() or gone.all():
        return events, districts
    kept = sorted(set(provinces[~gone]))
    moved = np.append(np.where(gone, NOT_FOUND, np.cumsum(~gone) - 1), NOT_FOUND)[position]
    area = own.where((moved == NOT_FOUND) & own.isin(kept), "")
    note = (
        f"The data speak only of {listed(kept)}. The map's other "
        f"{counted(gone.sum(), districts.level)} look unreported, not peaceful, and are left out."
    )
    frame = frame.assign(position=moved, area=area)
    smaller = replace(districts.only(~gone), left_out=note)
    return replace(events, frame=frame, unknown_districts=_renumbered(events, gone)), smaller


def _renumbered(events: Events, gone: Array) -> tuple[int, ...]:
    unknown = np.isin(np.arange(len(gone)), events.unknown_districts)
    return tuple(np.flatnonzero(unknown[~gone]).tolist())


def _absent_countries(events: Events, districts: Districts) -> Array:
    """The districts of each country that no file covers, on a map of several."""
    countries = np.array(districts.countries or [""] * len(districts.world))
    position = events.frame["position"].to_numpy()
    sizes = pd.Series(countries[position[position != NOT_FOUND]]).value_counts(normalize=True)
    absent = [
        name
        for name in set(countries) - {""}
        # A source may file a country's events under a neighbor's name, as UCDP does Kosovo's.
        if sizes.get(name, 0) < 1 - ONE_COUNTRY
        and not any(same_country(name, each) for each in events.countries)
        and not len(events.coverage.days([name]))
    ]
    return np.isin(countries, absent)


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


def _stops_dead(pairs: Array, active: Array, silent: Array) -> bool:
    """Whether too many silent districts adjoin active ones for that to be chance."""
    beside = np.zeros(len(active), dtype=bool)
    beside[pairs[active[pairs[:, ::-1]]]] = True
    share = (active & beside).sum() / ((beside & ~silent).sum() + 2)
    chance = (1 - share) ** (beside & silent).sum()
    return bool(chance < IMPLAUSIBLE and silent.mean() >= SILENT_SHARE)
