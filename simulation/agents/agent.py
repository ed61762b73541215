"""The class that users derive their agents from."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import Field
from typing import Any

from mesa.discrete_space import CellAgent

from marchland.simulation.agents.rule import AgentRule, Setting, declared_in
from marchland.simulation.agents.syntax import remember_source
from marchland.simulation.agents.views import Attribute, Member
from marchland.simulation.errors import MarchlandError, suggestion
from marchland.simulation.rule import Parameter

TYPES = {"float": float, "int": int, "bool": bool}
#: The keys of a kind in a scenario, and what every agent has.
RESERVED = {"type", "count", "by", "even", "file", "table", "shuffle", "compiled"}
RESERVED |= {"model", "unique_id", "pos"}
_MESA_KEEPS = ("_mesa_cell", "_removed", "current_action")


class Agent(Member, CellAgent):
    """One of many individuals, households or bands. Subclass it, as in Mesa.

    An attribute annotated ``float``, ``int`` or ``bool`` is each agent's own, and one made by
    :func:`parameter` belongs to the kind. Define ``step``, and ``start`` if the first agents need
    it. An agent has ``district``, ``unique_id``, ``name``, ``random``, :meth:`move_to`,
    :meth:`spawn` and :meth:`remove`. :meth:`rule` makes the class a rule of a model.

    Parameters
    ----------
    model
        A running :class:`ConflictModel` to add the agent to.
    cell
        Its district, or that district's cell. By default, a random one.
    **attributes
        Values to set once its ``start`` has run.

    Examples
    --------
    >>> class Trader(marchland.Agent):
    ...     goods: float = 1.0
    ...     def step(self):
    ...         self.move_to(self.random.choice(self.district.neighbors))
    >>> world = marchland.World.from_edges([("a", "b")])
    >>> engine = marchland.Engine(world, {"traders": Trader.rule(count=10, compiled=False)})
    >>> engine.step()
    >>> float(engine.state["traders_goods"].sum())
    10.0
    """

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__init__" in vars(cls):
            raise MarchlandError(
                f"{cls.__name__} cannot have an __init__. Declare attributes in the class, as in "
                "wealth: float = 0.0, and set them in start(self)."
            )
        for base in set(cls.__mro__) - set(Agent.__mro__):
            for each in vars(base).values():
                remember_source(getattr(each, "fget", getattr(each, "__func__", each)))
        annotations = inspect.get_annotations(cls)
        inherited = {
            name: each for base in cls.__bases__ for name, each in declared_in(base).items()
        }
        for name in {**annotations, **vars(cls)}:
            value = vars(cls).get(name, 0)
            annotation = annotations.get(name)
            if "ClassVar" in str(annotation):
                continue
            if annotation or isinstance(value, Field) or name in inherited:
                setattr(cls, name, _declared(name, value, annotation, inherited.get(name)))

    def __init__(self, model: Any = None, cell: Any = None, **attributes: float) -> None:
        if not hasattr(model, "admit"):
            raise MarchlandError(
                f"Make the class a rule with {type(self).__name__}.rule(count=...). A single agent "
                "can only be added to a ConflictModel that has such a rule."
            )
        model.admit(self, cell)
        self.start()
        for name, value in attributes.items():
            setattr(self, name, value)

    @classmethod
    def rule(
        cls,
        count: int | None = None,
        *,
        by: str | None = None,
        even: bool = False,
        table: Mapping[str, Sequence[Any]] | None = None,
        shuffle: bool = False,
        compiled: bool = True,
        **settings: float,
    ) -> AgentRule:
        """The rule that runs these agents. Its name in a model is the kind's name.

        Parameters
        ----------
        count
            How many to start with, each in a district drawn at random.
        by
            An input or field that each district's chance is in proportion to.
        even
            Give each district its share of ``count`` to within one agent.
        table
            In place of ``count``, columns with a row for each agent: ``district``, and optionally
            ``name`` and any attributes.
        shuffle
            Act in a seeded random order, not in order of creation.
        compiled
            False runs the class as plain Python, for a debugger, with equal results.
        **settings
            Parameters, and attributes' starting values.

        Returns
        -------
        Rule
            For an :class:`Engine` or a :class:`ConflictModel`.
        """
        columns = None if table is None else {name: list(table[name]) for name in table}
        return AgentRule(
            agent_class=cls,
            count=count,
            by=by,
            even=even,
            table=columns,
            shuffle=shuffle,
            compiled=compiled,
            settings=settings,
        )

    def start(self) -> None:
        """Runs once for each first agent, at step 0."""

    def step(self) -> None:
        """Runs once a step."""

    @property
    def cell(self) -> Any:
        """In a :class:`ConflictModel`, its district's cell. Assigning one moves the agent."""
        return self._mesa_cell

    @cell.setter
    def cell(self, cell: Any) -> None:
        self.move_to(cell)

    def __setattr__(self, name: str, value: Any) -> None:
        # Mesa's own bookkeeping. It numbers an agent as it registers it.
        arriving = "model" in vars(self) and "_mesa_cell" not in vars(self)
        if name in _MESA_KEEPS or (name == "unique_id" and arriving):
            self.__dict__[name] = value
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        if hasattr(type(self), name):  # A property failed, and its own error says why.
            return getattr(type(self), name).__get__(self)
        advice = suggestion(name, declared_in(type(self)))
        if name == "model":
            advice = "A step runs outside Mesa's model. Look at self.district and its fields."
        raise AttributeError(f"{type(self).__name__} has no {name!r}. {advice}")

    def __reduce__(self) -> tuple:
        return self._turn.reduced(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.unique_id})"


def _declared(name: str, value: Any, annotation: Any, inherited: Any) -> Attribute | Setting:
    if name in RESERVED or hasattr(Agent, name):
        raise MarchlandError(f"An agent or its rule already has a {name!r}. Name it otherwise.")
    if not isinstance(value, Field) and isinstance(inherited, Setting):
        return Setting(Parameter(**{**vars(inherited.declared), "value": inherited.checked(value)}))
    default = value.default if isinstance(value, Field) else value
    if annotation is None:
        annotation = type(getattr(inherited, "default", default))
    holds = TYPES.get(getattr(annotation, "__name__", str(annotation)))
    if holds is None:
        raise MarchlandError(f"The attribute {name!r} must be a float, an int or a bool.")
    default = Attribute(name, holds()).checked(default)
    if not isinstance(value, Field):
        return Attribute(name, default)
    if "range" not in value.metadata:
        raise MarchlandError(f"Give {name!r} a number, or make it a parameter(...).")
    low, high = value.metadata["range"]
    setting = Setting(Parameter(name, default, low, high, value.metadata["about"]))
    setting.checked(default)
    return setting
