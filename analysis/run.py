"""The job ``run``. It joins ``runs`` to the app's replay, and so stands above both."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from marchland.analysis.reports.disclosure import Disclosure
from marchland.analysis.reports.page import Page
from marchland.analysis.results.effects import COST, has_cost
from marchland.analysis.results.result import Rules, job, reserve_file, scenario_record
from marchland.analysis.runs.result import RunResult
from marchland.analysis.runs.run import run_arms
from marchland.scenarios.document import Document
from marchland.scenarios.files import PathLike
from marchland.scenarios.scenario import Scenario, load_scenario


@job(RunResult)
def run(
    scenario: PathLike | Document | Scenario,
    *,
    rules: Rules = (),
    out: PathLike | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    workers: int | None = None,
    replay: bool = False,
    show_groups: bool = False,
    progress: bool = False,
) -> RunResult:
    """Run every arm of a scenario on common random numbers, and compare each with the baseline.

    Parameters
    ----------
    scenario
        A scenario, its file, or that file's contents as nested dicts.
    rules
        Python files whose rules, agents and couplings the scenario may name.
    out
        A folder for the tables, ``report.html`` and ``run.json``. Without it, nothing is written.
    settings
        Dotted scenario keys to change, such as ``{"run.steps": 24}``.
    seed
        In place of the scenario's ``run.seed``.
    workers
        Processes to use, which never changes the results. By default a long run uses every core.
    replay
        Also save ``replay.html``, which plays a replicate of each arm with no Python.
    show_groups
        Show real armed groups' simulated positions in the report and the replay.
    progress
        Show a progress bar.

    Returns
    -------
    RunResult
        The ``finding``, the paired ``effects``, and every recorded value as ``results``.

    Examples
    --------
    >>> result = marchland.run("scenario.toml", settings={"run.replicates": 4})
    >>> result.effects["arm"].unique().tolist()
    ['jobs', 'patrols', 'both']
    """
    scenario = load_scenario(scenario, settings, seed)
    if replay:
        reserve_file("replay.html")
    summary, streamed = run_arms(scenario, workers, progress)
    costs = [COST] if has_cost(scenario.arms) else []
    disclosure = Disclosure.of(scenario, show_groups)
    unmapped = [name for name, arm in scenario.arms.items() if not disclosure.maps(arm)]
    return RunResult(
        scenario=scenario,
        summary=summary,
        effects=summary.effects(list(scenario.arms), [*scenario.outcomes, *costs]),
        streamed=streamed,
        show_groups=show_groups,
        record=scenario_record(scenario) | {"show_groups": show_groups, "unmapped_arms": unmapped},
        reporter=_report,
        write_replay=partial(_write_replay, scenario, show_groups) if replay else None,
    )


# Matplotlib and the app are slow to import, and a run without ``out`` needs neither.
def _report(result: RunResult) -> Page:
    from marchland.analysis.runs.report import run_report

    return run_report(result)


def _write_replay(scenario: Scenario, show_groups: bool, path: Path) -> None:
    from marchland.analysis.app.replay import write_replay

    write_replay(scenario, path, show_groups=show_groups)
