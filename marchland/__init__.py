"""Agent-based simulation of armed conflict at district level.

Names load on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "simulation.checks": ["check_rule"],
    "simulation.clock": ["Calendar"],
    "simulation.engine": ["Engine"],
    "simulation.errors": ["MarchlandError"],
    "simulation.interventions": ["Intervention", "Place"],
    "simulation.rule": ["Rule", "Signal", "Step", "parameter"],
    "simulation.state": ["Field"],
    "simulation.world": ["World"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'marchland' has no attribute {name!r}")
    return getattr(import_module(f"marchland.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
