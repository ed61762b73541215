"""Functions that a page may call by name, with their arguments checked against their types."""

from collections.abc import Callable
from inspect import signature
from typing import Any, TypeVar, get_type_hints

from pydantic import ConfigDict, create_model

from marchland.scenarios.settings import Settings, validated
from marchland.simulation.errors import unknown

Function = TypeVar("Function", bound=Callable[..., Any])


class _Arguments(Settings):
    # Looking for the source of each generated class would delay the first picture by a second.
    model_config = ConfigDict(use_attribute_docstrings=False)


class Offered:
    """A set of such functions. Each one's first argument is the server's to give."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._functions: dict[str, tuple[Callable[..., Any], type[Settings]]] = {}

    def __call__(self, function: Function) -> Function:
        """Offer a function."""
        hints = get_type_hints(function, include_extras=True)
        keys: Any = {name: (hints[name], ...) for name in list(signature(function).parameters)[1:]}
        arguments = create_model(function.__name__, __base__=_Arguments, **keys)
        self._functions[function.__name__] = function, arguments
        return function

    def call(self, name: Any, first: Any, arguments: Any) -> Any:
        """Call the function of this name."""
        if not isinstance(name, str) or name not in self._functions:
            raise unknown(self._what, str(name), self._functions)
        function, keys = self._functions[name]
        return function(first, **dict(validated(keys, arguments or {})))


#: Each takes the loaded work and returns the next. They are all that can change a model.
edit = Offered("edit")
