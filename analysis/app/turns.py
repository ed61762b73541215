"""Long requests take turns, so that no tab can hold up the others on a server that they share.

A quick request never waits. One that goes on joins a line, of which only the first few work.
Between steps it goes to the back when its turn is over, and is stopped when its time is up.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from time import monotonic

from marchland.analysis.app import limits
from marchland.simulation.arrays import Arrays
from marchland.simulation.engine import Setup
from marchland.simulation.errors import MarchlandError
from marchland.simulation.rule import Rule, Step


class Line:
    """First come, first served, with a number of places at the front."""

    def __init__(self, places: int) -> None:
        self._places, self._moved = places, threading.Condition()
        self._members: list[object] = []

    def __contains__(self, member: object) -> bool:
        return member in self._members

    @property
    def waiting(self) -> bool:
        """Whether anyone is kept from the front."""
        return len(self._members) > self._places

    def join(self, member: object) -> None:
        """Go to the back."""
        with self._moved:
            self.leave(member)
            self._members.append(member)

    def wait(self, member: object) -> None:
        """Return once a member is at the front, or has left."""
        with self._moved:
            self._moved.wait_for(lambda: member not in self._members[self._places :])

    def leave(self, member: object) -> None:
        """Make room for the next."""
        with self._moved:
            self._members = [each for each in self._members if each is not member]
            self._moved.notify_all()


LONG_REQUESTS = Line(limits.LONG_REQUESTS)


class _Request:
    """The time that a request has had."""

    def __init__(self) -> None:
        self.spent, self.since = 0.0, monotonic()

    def pause(self, needs_turn: bool) -> None:
        seconds, lined_up = monotonic() - self.since, self in LONG_REQUESTS
        if self.spent + seconds > limits.REQUEST_SECONDS:
            raise MarchlandError(
                f"The app gives a request at most {limits.REQUEST_SECONDS} seconds. Shorten the "
                "run, or download the scenario for marchland run."
            )
        allowed = limits.TURN_SECONDS if lined_up else limits.QUICK_SECONDS
        if seconds >= allowed or (needs_turn and not lined_up):
            LONG_REQUESTS.join(self)
            LONG_REQUESTS.wait(self)
            self.spent, self.since = self.spent + seconds, monotonic()


_request: ContextVar[_Request | None] = ContextVar("request", default=None)


@contextmanager
def taking_turns() -> Iterator[None]:
    """Treat the work within as one request. Outside of this, nothing waits or is stopped."""
    request = _Request()
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)
        LONG_REQUESTS.leave(request)


def give_way(*, long: bool = False) -> None:
    """Let others go first if the request has had its turn, or is about to do something ``long``."""
    if request := _request.get():
        request.pause(long)


@dataclass(frozen=True, kw_only=True)
class _GiveWay(Rule):
    def influence(self, step: Step) -> Arrays:
        give_way()
        return {}


def giving_way(setup: Setup) -> Setup:
    """The same model, with the same results, whose engines give way at every step."""
    return replace(setup, rules={**setup.rules, "giving way": _GiveWay()})
