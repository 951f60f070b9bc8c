"""The `plan` command."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from trialfuse.cli.common import FitArguments, Json, keywords
from trialfuse.cli.outputs import Numbers, PlotPath, TablePath, deliver, numbers


def plan(
    observational: Path,
    /,
    *,
    options: FitArguments = None,
    sizes: Numbers = None,
    effect: Annotated[float | None, Parameter(allow_leading_hyphen=True)] = None,
    biases: Numbers = None,
    arm: str | None = None,
    level: str | None = None,
    treated_share: float | None = None,
    cluster_size: int | None = None,
    cluster_correlation: float | None = None,
    dropout: float | None = None,
    take_up: float | None = None,
    runs: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    table: TablePath = None,
    plot: PlotPath = None,
    json: Json = False,
) -> None:
    """Plan a trial from the observational table: power, error rates and the patients saved.

    Parameters
    ----------
    observational
        The observational table. Without --treatment, everyone in it is taken to be untreated.
    sizes
        People in both arms together, as 100,200,400. Default: up to what 80% power needs.
    effect
        The difference in risk or mean to detect. Default: the observational estimate.
    biases
        Biases to try with no true effect, as 0.02,0.05. Default: the one that mimics the effect.
    arm
        The arm to compare with the control, if there are several.
    level
        The level of an unordered outcome whose chance is compared.
    treated_share
        The share of the trial that is treated. Default: 0.5.
    cluster_size
        People in each cluster, if whole clusters are randomized.
    cluster_correlation
        The correlation of the outcome between two people of one cluster.
    dropout
        The share of people whose outcome will be missing.
    take_up
        The share of the treated arm who take the treatment.
    runs
        Simulations of each scenario. Default: 100.
    workers
        Processes on this machine. Default: one for each core.
    scheduler
        The address of a Dask scheduler to run on.
    """
    from trialfuse.api.plan import plan

    stated: dict[str, Any] = {  # the library checks them, and takes None for a default
        "sizes": [int(n) if n.is_integer() else n for n in numbers(sizes, "sizes") or ()],
        "treated_share": treated_share,
        "cluster_size": cluster_size,
        "cluster_correlation": cluster_correlation,
        "dropout": dropout,
        "take_up": take_up,
        "runs": runs,
    }
    found = plan(
        observational,
        effect=effect,
        biases=numbers(biases, "biases"),
        arm=arm,
        level=level,
        workers=workers,
        scheduler=scheduler,
        **stated,
        **keywords(options),
    )
    deliver(found, table, plot, json)
