"""Planning a trial from the observational table alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from trialfuse.analyses.planning import record as tables
from trialfuse.analyses.planning.record import PlanRecord, Scenario
from trialfuse.analyses.planning.world import World, build_world
from trialfuse.analyses.sensitivity.assumed_bias import checked_biases
from trialfuse.api.plots import figure_of
from trialfuse.api.result import Result
from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.errors import InputError
from trialfuse.fusion.hypotheses import prior_weights
from trialfuse.keywords import takes
from trialfuse.loading.load import load_dataset, match_level
from trialfuse.options import Options, narrowed
from trialfuse.report.layout import listing
from trialfuse.report.plan_text import plan_paragraphs, plan_text
from trialfuse.results.description import Description
from trialfuse.simulation.settings import checked_count, checked_number
from trialfuse.studies.experiment import Experiment, Study
from trialfuse.studies.plan_runs import Rehearsal, treated_count
from trialfuse.studies.runner import Execution, run_study
from trialfuse.tables.table import Dataset, Finding, Schema

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LARGEST_TRIAL, _MOST_SIZES, _MOST_RUNS = 100_000, 20, 100_000
_SMALLEST_ARM, _FEWEST_OBSERVED = 5, 10
_DEFAULT_LARGEST = (160, 2000)  # the range of the largest size that is tried unasked


@dataclass(frozen=True, kw_only=True)
class Planning:
    """The trial to plan, and how to simulate it."""

    sizes: Sequence[int] = ()
    """People in both arms together. By default a quarter, half and all of what an unadjusted
    analysis needs."""
    effect: float | None = None
    """The difference in risk or mean to detect. By default the observational estimate."""
    biases: Sequence[float] | None = None
    """Biases to try with no true effect. By default the one that mimics `effect`."""
    arm: Any = None
    """The arm to compare with the control, if there are several."""
    level: Any = None
    """The level of an unordered outcome whose chance is compared."""
    treated_share: float = 0.5
    """The share of the trial that is treated."""
    runs: int = 100
    """Simulations of each scenario."""
    workers: int | None = None
    """Processes on this machine. By default one for each core."""
    scheduler: Any = None
    """A Dask client, or its scheduler's address, to run on."""


@dataclass(frozen=True, repr=False, eq=False)
class Plan(Result):
    """What trials of each size would find. Monte Carlo errors are in the `NAME_error` columns."""

    record: PlanRecord
    description: Description

    @property
    def table(self) -> pd.DataFrame:
        """With the effect and no bias: size, estimator, power, width, saved, detectable_bias."""
        return self.record.table.copy()

    @property
    def errors(self) -> pd.DataFrame:
        """size, effect, bias, estimator, coverage and, with no effect, false_positives."""
        return self.record.errors.copy()

    @property
    def verdicts(self) -> pd.DataFrame:
        """size, effect, bias, and the shares of conflict, consistent and wrong_verdict."""
        return self.record.verdicts.copy()

    @property
    def needed(self) -> pd.DataFrame:
        """The size that gives 80% power, unadjusted and anchored."""
        return self.record.needed.copy()

    def plot(self) -> "Figure":
        from trialfuse.report.plan_plots import plan_panels

        return figure_of(plan_panels(self.record, self.description.schema))

    def __str__(self) -> str:
        return plan_text(self.record, self.description)

    def _contents(self) -> dict[str, Any]:
        answer = plan_paragraphs(self.record, self.description.schema)
        return {"answer": answer, **vars(self.record)}


def _chosen_arm(schema: Schema, arm: Any) -> int:
    assert schema.treatment is not None
    others = [place for place in range(schema.arm_count) if place != schema.control]
    place = others[0] if arm is None else match_level(schema.treatment, arm)
    if place == schema.control or (arm is None and len(others) > 1):
        names = listing([repr(schema.treatment.levels[other]) for other in others])
        raise InputError(f"Name with `arm` the one to compare with the control, among {names}.")
    return place


def _two_arms(dataset: Dataset, arm: Any) -> Dataset:
    """The table as a fit with the planned trial would read it."""
    schema, table, findings = dataset.schema, dataset.observational, dataset.findings
    if schema.treatment is None:
        if arm is not None:
            raise InputError("`arm` needs the column of arms in `treatment`.")
        schema = replace(schema, treatment=Column("arm", ("control", "treated")), control=0)
    else:
        kept = sorted([schema.control, _chosen_arm(schema, arm)])
        arms = Column(schema.treatment.name, tuple(schema.treatment.levels[a] for a in kept))
        schema = replace(schema, treatment=arms, control=kept.index(schema.control))
        table = table.take(np.isin(table.arm, kept))
        table = replace(table, arm=np.searchsorted(kept, table.arm))
        if others := len(dataset.observational) - len(table):
            message = f"Left out {others:,} rows in arms that the planned trial does not test."
            findings += (Finding("arm_not_in_trial", "warning", message, (arms.name,)),)
    if np.bincount(table.arm, np.ceil(table.weights)).min() < _FEWEST_OBSERVED:
        raise InputError(
            f"A plan needs at least {_FEWEST_OBSERVED} people in each arm of the table. To plan"
            " from its untreated alone, give only them and leave out `treatment`."
        )
    by_arm = tuple(np.bincount(table.arm, minlength=2).tolist())
    count = replace(dataset.counts["observational"], used=len(table), used_by_arm=by_arm)
    return Dataset(schema, table, None, {"observational": count}, findings)


def _followed(schema: Schema, level: Any) -> tuple[Label | None, Floats]:
    outcome = schema.outcome
    if (scores := schema.outcome.scores) is not None:
        if level is not None:
            raise InputError(f"`level` is for an unordered outcome, and {outcome.name!r} is not.")
        return None, scores
    if level is None:
        names = listing([repr(each) for each in outcome.levels])
        raise InputError(f"{outcome.name!r} is unordered. Pick with `level` one of {names}.")
    place = match_level(outcome.column, level)
    return outcome.levels[place], np.eye(len(outcome.levels))[place]


def _checked(planning: Planning) -> Planning:
    share = checked_number("`treated_share`", planning.treated_share, 0.05, 0.95)
    given = np.atleast_1d(np.asarray(planning.sizes, dtype=object))
    sizes = sorted({checked_count("Each of `sizes`", size, 10, _LARGEST_TRIAL) for size in given})
    biases = [] if planning.biases is None else checked_biases(planning.biases).tolist()
    if max(len(sizes), len(biases)) > _MOST_SIZES:
        raise InputError(f"Give at most {_MOST_SIZES} `sizes`, and as many `biases`.")
    if sizes and treated_count(sizes[0], min(share, 1 - share)) < _SMALLEST_ARM:
        raise InputError(f"Each arm needs at least {_SMALLEST_ARM} people. Give larger `sizes`.")
    effect = planning.effect
    if effect is not None and not (effect := checked_number("`effect`", effect, -1e100, 1e100)):
        raise InputError("`effect` is the difference to detect, so it cannot be zero.")
    checked_count("`runs`", planning.runs, 10, _MOST_RUNS)
    return replace(planning, sizes=sizes, biases=biases, effect=effect, treated_share=share)


def _default_sizes(world: World, effect: float, share: float) -> list[int]:
    needed = tables.size_for_power(math.sqrt(world.variance / (share * (1 - share))), effect)
    largest = max(np.clip(needed, *_DEFAULT_LARGEST), 4 * _SMALLEST_ARM / min(share, 1 - share))
    return [math.ceil(largest / 40) * 10 * quarters for quarters in (1, 2, 4)]


def _simulate(world: World, level: Label | None, planning: Planning) -> PlanRecord:
    untreated, schema = math.isnan(world.estimate), world.dataset.schema
    assert schema.treatment is not None
    if not (effect := planning.effect or world.estimate):
        raise InputError("The table shows no effect at all. Give the `effect` to detect.")
    sizes = tuple(planning.sizes or _default_sizes(world, effect, planning.treated_share))
    biases = dict.fromkeys([0.0, *(planning.biases or [-effect if untreated else effect])])
    scenarios = [Scenario(effect, 0.0), *(Scenario(0.0, bias) for bias in biases)]
    responses = {scenario: world.responses(*scenario) for scenario in scenarios}
    rehearsal = Rehearsal(world, responses, sizes, planning.treated_share, level)
    cells = [scenario._asdict() for scenario in scenarios]
    records = run_study(
        Study("Simulating trials", [Experiment("plan", rehearsal.run, cells, planning.runs)]),
        Execution(seed=world.options.seed, workers=planning.workers, scheduler=planning.scheduler),
    ).records
    refusals = [run.failure for run in records if run.failure]
    if len(refusals) > planning.runs / 2:
        raise InputError(f"Many simulated trials could not be analysed. The first: {refusals[0]}")
    runs = {
        scenario: pd.DataFrame([r.measures for r in records if r.cell == cell and not r.failure])
        for cell, scenario in enumerate(scenarios)
    }
    table = tables.power_table(runs[scenarios[0]], sizes)
    return PlanRecord(
        arm=None if untreated else schema.treatment.levels[1 - world.control],
        level=level,
        effect=effect,
        estimate=world.estimate,
        baseline=world.level(world.means[world.control]),
        explained=world.explained,
        treated_share=planning.treated_share,
        runs=planning.runs,
        refused=len(refusals),
        table=table,
        errors=tables.error_table(runs, sizes),
        verdicts=tables.verdict_table(runs, sizes),
        needed=tables.needed_table(table, effect),
    )


@dataclass(frozen=True)
class PlanArguments(Planning, Options):
    observational: Any
    """The observational table, as a path or a data frame."""


@takes(PlanArguments)
def plan(given: PlanArguments) -> Plan:
    """Simulate two-arm trials among people like those of an observational table.

    Without `treatment`, everyone in the table is taken to be untreated, and `effect` is needed.

    Examples
    --------
    >>> import trialfuse as tf
    >>> registry = tf.simulate("sepsis", observational_rows=2000).observational
    >>> roles = {"treatment": "steroids", "outcome": "died", "covariates": ["age", "lactate"]}
    >>> power = tf.plan(registry, **roles, effect=-0.1, sizes=[200], runs=10, workers=1).table
    """
    planning, chosen = _checked(narrowed(given, Planning)), narrowed(given, Options)
    prior_weights(chosen)
    if chosen.source is not None:
        raise InputError("A plan reads the observational table alone. Leave out `source`.")
    if chosen.treatment is None and planning.effect is None:
        raise InputError(
            "Name the treatment column with `treatment`. If nobody in the table was treated, give"
            " the `effect` to detect instead."
        )
    dataset = _two_arms(load_dataset(given.observational, None, chosen), planning.arm)
    level, scores = _followed(dataset.schema, planning.level)
    world = build_world(dataset, chosen, scores)
    return Plan(_simulate(world, level, planning), Description.of(dataset))
