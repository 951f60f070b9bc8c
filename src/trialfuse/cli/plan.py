"""The `plan` command."""

from pathlib import Path

from trialfuse.cli.common import Json, PlanArguments, keywords
from trialfuse.cli.outputs import PlotPath, TablePath, deliver


def plan(
    observational: Path,
    /,
    *,
    options: PlanArguments = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """Plan a trial from the observational table: power, error rates and the patients saved.

    Parameters
    ----------
    observational
        The observational table. Without --treatment, everyone in it is taken to be untreated.
    """
    from trialfuse.api.plan import plan

    deliver(plan(observational, **keywords(options)), table, plot, json)
