"""All that the rule learns from a history."""

from dataclasses import dataclass, replace

import numpy as np

from marchland.simulation.arrays import Array
from marchland.simulation.distance import unit_vectors
from marchland.simulation.errors import MarchlandError
from marchland.simulation.panel import Panel
from marchland.simulation.rule import Basis
from marchland.simulation.rules.armed_groups.claims import Rivalries
from marchland.simulation.rules.armed_groups.encounters import Encounters, Projector
from marchland.simulation.rules.armed_groups.fit import Fit, Objective
from marchland.simulation.rules.armed_groups.ground import Ground
from marchland.simulation.rules.armed_groups.projection import unwrapped
from marchland.simulation.rules.armed_groups.tracks import DAYS_PER_MONTH, Tracks
from marchland.simulation.world import World


@dataclass(frozen=True, kw_only=True, eq=False)
class Past:
    """The fitted state of ``ArmedGroups``.

    Attributes
    ----------
    active
        The rows of ``tracks`` that are on the map in the last period or the next.
    outlook
        Those groups' histories, as seen from the first period after the data.
    """

    fit: Fit
    days_per_step: float
    ground: Ground
    tracks: Tracks
    active: Array
    outlook: Projector
    rivalries: Rivalries

    @property
    def reach_km(self) -> Array:
        """Each active group's reach, which stays as the history left it."""
        return self.tracks.reach_km[self.active, -1]

    def presence(self, periods: slice) -> Array:
        """Presence in periods of the history, shape (district, period)."""
        tracks = self.tracks
        vectors = unit_vectors(tracks.position[..., periods])
        return self.ground.presence(
            vectors, tracks.activity[:, periods], tracks.reach_km[:, periods]
        )

    def basis(self, dormant_after: int, roaming: float) -> list[Basis]:
        """What is fitted and what assumed, in plain words."""
        if not len(self.active):
            detail = "No armed group is active at the end of the history, so none is simulated."
            return [Basis("observed", "Armed groups", detail)]
        census = (
            f"{len(self.active)} of the {len(self.tracks.names)} groups in the history are active "
            "at its end. Catch-all labels such as Civilians are not groups."
        )
        claims = (
            "Each simulated event is placed at a past site of its district. A group claims it by "
            "distance and recent activity, and meets one of its past opponents there. A group "
            f"that is silent for {dormant_after} months leaves the map, and no new group appears."
        )
        if roaming != 1:
            claims += f" Groups range {roaming:g} times as far as they did."
        return [
            Basis("observed", "Armed groups", census),
            Basis(
                "assumed" if self.fit.assumed else "fitted", "Groups' locations", self._locations()
            ),
            Basis("assumed", "Groups' part in simulated events", claims),
        ]

    def _locations(self) -> str:
        fit, projection = self.fit, self.fit.projection
        text = (
            "A group's location is the mean of its past events, with recent ones weighing more "
            f"(alpha = {projection.alpha:.3g})"
        )
        if fit.assumed:
            return f"{text}. Too few events repeat for a fit, so alpha is the paper's."
        if fit.identified:
            text += (
                f", drawn {fit.opponent_share:.1%} of the way toward its opponents' "
                f"(beta = {projection.beta:.3g}, gamma = {projection.gamma:.3g}, "
                f"eta = {projection.eta:.3g})"
            )
        elif projection.uses_opponents:
            text += "; opponents' locations added nothing"
        return (
            f"{text}. That misses the next period's events by {fit.mean_km:,.0f} km on average, "
            f"over {fit.events:,} events."
        )


def study_past(
    panel: Panel, world: World, four: bool, governments: bool, dormant_after: int
) -> Past:
    """Fit the projection to a history, period by period, and follow the groups through it."""
    if panel.log is None:
        raise MarchlandError(
            "armed_groups needs single events with their actors, but the history has only counts. "
            "Give an event export in [history], or remove the rule."
        )
    if world.centers is None or not np.isfinite(world.centers).all():
        raise MarchlandError(
            "armed_groups needs to know where the districts are. Give a boundary file or each "
            "district's latitude and longitude in [districts], or remove the rule."
        )
    log = panel.log.before(panel.calendar.first_day(len(panel)))
    period = panel.calendar.steps_of(log.day)
    # An event that was placed by its district's name stands at the district's center.
    points = np.stack([log.latitude, log.longitude])
    points = np.where(np.isfinite(points).all(axis=0), points, world.centers[log.district].T)
    points[:, period < 0] = np.nan
    everywhere = np.concatenate([points[:, period >= 0], world.centers.T], axis=1)
    everywhere[1] = unwrapped(everywhere[1])
    points[:, period >= 0], centers = np.split(everywhere, [-len(world)], axis=1)
    ground = Ground.survey(centers, points[:, period >= 0], log.district[period >= 0])

    days = DAYS_PER_MONTH if panel.calendar.unit == "month" else 7.0
    placed = replace(log, latitude=points[0], longitude=points[1])
    encounters = Encounters.from_log(placed, period, days)
    kinds = ("group", "government") if governments else ("group",)
    moving = np.array([kind in kinds for kind in log.actor_kinds] + [False])
    objective = Objective(
        encounters, sides=np.where(moving[encounters.sides], encounters.sides, -1)
    )
    fit = objective.fit_one()
    if four:
        fit = objective.fit_four(fit)

    actors = np.intersect1d(np.flatnonzero(moving), encounters.sides)
    tracks = Tracks.follow(
        encounters,
        actors,
        fit.projection,
        ground=ground,
        calendar=panel.calendar,
        observed=np.isfinite(panel.series["events"]).sum(axis=1) > 0,
        dormant_after=dormant_after,
    )
    active = np.flatnonzero((tracks.district[:, -2:] >= 0).any(axis=1))
    return Past(
        fit=fit,
        days_per_step=days,
        ground=ground,
        tracks=tracks,
        active=active,
        outlook=Projector(encounters, actors[active], np.full(len(active), len(panel))),
        rivalries=Rivalries.recall(encounters, actors[active], moving, len(panel)),
    )
