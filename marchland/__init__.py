"""Agent-based simulation of armed conflict at district level.

Names load on first use, so importing the package is instant.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "analysis.app.replay": ["write_replay"],
    "analysis.app.server": ["serve"],
    "analysis.app.view": ["view"],
    "analysis.forecast.forecast": ["forecast"],
    "scenarios.inspection": ["inspect"],
    "analysis.planning.allocate": ["allocate"],
    "analysis.planning.plan": ["plan"],
    "analysis.groups.groups": ["locate_groups"],
    "analysis.replications.automaton.study": ["study_automaton"],
    "analysis.cognitive_maps.fitting": ["fit_scenario_weights", "fit_weights"],
    "analysis.cognitive_maps.running": ["WhatIf"],
    "scenarios.geography.measures": ["space_measures"],
    "analysis.cognitive_maps.study": ["study_map"],
    "analysis.cognitive_maps.washout": ["find_washout"],
    "analysis.replications.papers": ["replicate"],
    "analysis.replications.uganda.study": ["study_space_time"],
    "analysis.sweeps.function": ["OutcomeFunction"],
    "analysis.runs.run": ["run"],
    "analysis.sweeps.sweep": ["sweep"],
    "analysis.warning.warn": ["warn"],
    "scenarios.geography.generators": ["generate_space", "world_from_graph"],
    "scenarios.geography.districts": ["read_districts"],
    "scenarios.data.history": ["read_history"],
    "scenarios.presets.fictional": ["demo_scenario", "write_country"],
    "scenarios.readers.events": ["read_events"],
    "scenarios.readers.maps.read": ["open_map", "read_map"],
    "scenarios.readers.maps.write": ["write_map"],
    "scenarios.registry": ["register", "register_coupling"],
    "scenarios.scenario": ["Scenario", "load_scenario"],
    "scenarios.services.fetch": ["fetch"],
    "scenarios.starter": ["new_scenario"],
    "scenarios.data.district_tables": ["read_district_table"],
    "simulation.checks": ["check_rule"],
    "simulation.calendar": ["Calendar"],
    "simulation.agents.district_rule": ["district_rule"],
    "simulation.engine": ["Engine"],
    "simulation.errors": ["MarchlandError"],
    "simulation.interventions": ["Intervention", "Place"],
    "simulation.mesa_model": ["ArmedGroup", "ConflictModel", "District"],
    "simulation.rule": ["Rule", "Signal", "Step", "parameter"],
    "simulation.rules.analog.rule": ["Analog"],
    "simulation.rules.armed_groups.rule": ["ArmedGroups"],
    "simulation.rules.cognitive_map.concept_map": ["ConceptMap"],
    "simulation.rules.cognitive_map.rule": ["CognitiveMap"],
    "simulation.rules.events.process": ["EventProcess"],
    "simulation.rules.links": ["Link"],
    "simulation.rules.national_events.rule": ["NationalEvents"],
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
