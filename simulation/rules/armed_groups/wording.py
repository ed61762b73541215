"""What the rule says of itself in reports. It names no actor."""

from collections.abc import Mapping

from marchland.simulation.rule import Basis
from marchland.simulation.rules.armed_groups.onsets import PRIOR_SLOPE
from marchland.simulation.rules.armed_groups.past import Past
from marchland.simulation.rules.armed_groups.sides import Sides


def basis(past: Past, sides: Sides, given: Mapping[str, float], roaming: float) -> list[Basis]:
    """What is fitted and what assumed. ``given`` are the projection's parameters that were set."""
    census = (
        f"{len(past.active)} of the {len(past.actors)} groups in the history are active at its "
        "end. Catch-all labels such as Civilians are not groups."
    )
    who = (
        "Each simulated event takes its two sides from an earlier one in its district or nearby, "
        "recent ones more often. This shares events out, and leaves their number as it is. "
        "Pairs that have been deadlier get more of a district's deaths."
    )
    turnover = (
        f"Groups appear and return as often as in the last {sides.years:.0f} years, which saw "
        f"{sides.debuts} debuts and {sides.returns} returns. A group that is silent for "
        f"{past.chronicle.dormant_after:g} months leaves the map."
    )
    onsets = (
        f"Two groups 50 km apart start fighting {10**-past.onsets.slope:.1f} times as often as two "
        f"500 km apart. That rests on {past.onsets.clashes} first clashes, starting from the "
        f"published {10**-PRIOR_SLOPE:.0f} times. It is an association."
    )
    changes = (
        "The size of any intervention on a group is assumed. Its opponents and other groups do not "
        "step in for it."
    )
    if roaming != 1:
        changes += f" Groups range {roaming:g} times as far as they did."
    located = _locations(past)
    if given:
        values = ", ".join(f"{name} = {value:g}" for name, value in given.items())
        located += f" In the run these are set by hand instead: {values}."
    return [
        Basis("observed", "Armed groups", census),
        Basis("fitted", "Who fights where", who),
        Basis("assumed" if past.fit.assumed or given else "fitted", "Groups' locations", located),
        Basis("fitted" if past.onsets.clashes else "assumed", "First clashes", onsets),
        Basis("fitted" if sides.years else "assumed", "New and returning groups", turnover),
        Basis("assumed", "Changes to groups", changes),
    ]


def _locations(past: Past) -> str:
    fit, projection = past.fit, past.fit.projection
    text = (
        "A group's location is the mean of its past events, with recent ones weighing more "
        f"(alpha = {projection.alpha:.3g})"
    )
    if past.delta:
        text += f" and deadlier ones too (delta = {past.delta:g})"
    if fit.assumed:
        return f"{text}. Too few events repeat for a fit, so alpha is the paper's."
    if fit.identified:
        zeta = f", zeta = {projection.zeta:.3g}" if projection.zeta else ""
        text += (
            f", drawn {fit.opponent_share:.1%} of the way toward its opponents' "
            f"(beta = {projection.beta:.3g}, gamma = {projection.gamma:.3g}, "
            f"eta = {projection.eta:.3g}{zeta})"
        )
    elif projection.uses_opponents:
        text += "; opponents' locations added nothing"
    return (
        f"{text}. That misses the next period's events by {fit.mean_km:,.0f} km on average, "
        f"over {fit.events:,} events."
    )
