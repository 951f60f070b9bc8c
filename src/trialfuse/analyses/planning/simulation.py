"""Simulating the trials that could be run among the people of an observational table."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from trialfuse import progress
from trialfuse.analyses.planning import record as tables
from trialfuse.analyses.planning.bounds import bounds_table
from trialfuse.analyses.planning.options import SMALLEST_ARM, checked_planning
from trialfuse.analyses.planning.protocol import Recruiter
from trialfuse.analyses.planning.record import PlanRecord, Scenario
from trialfuse.analyses.planning.rehearsal import Rehearsal
from trialfuse.analyses.planning.world import World, build_world
from trialfuse.arrays import Floats
from trialfuse.column import Column, Label
from trialfuse.columns.factors import match_level
from trialfuse.digests import seed_from
from trialfuse.errors import InputError
from trialfuse.fusion.hypotheses import prior_weights
from trialfuse.loading.load import load_dataset
from trialfuse.options import Options, Planning, Protocol, narrowed
from trialfuse.parallel import finished
from trialfuse.results.description import Description
from trialfuse.results.thresholds import check_scales
from trialfuse.tables.findings import Finding
from trialfuse.tables.spelling import listed, name_key
from trialfuse.tables.table import Dataset, Schema

_FEWEST_OBSERVED = 10
# Options that name a finished trial's columns, and what a plan takes in their place.
_IN_A_PLAN = {
    "source": "Give the observational table alone",
    "cluster": "Give `cluster_size` and `cluster_correlation`",
    "received": "Give the share who take the treatment in `take_up`",
    "probability": "Give `treated_share`",
    "sampling_weights": "If each row stands for several people, name the column in `weights`",
}
_DEFAULT_LARGEST = (160, 2000)  # the range of the largest size that is tried unasked


def _chosen_arm(schema: Schema, arm: Any) -> int:
    assert schema.treatment is not None
    others = schema.treated_arms
    place = others[0] if arm is None else match_level(schema.treatment, arm)
    if place == schema.control or (arm is None and len(others) > 1):
        names = listed([schema.treatment.levels[other] for other in others])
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
    schema = replace(schema, outcome=schema.outcome.with_arms(2))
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
        names = listed(outcome.levels)
        raise InputError(f"{outcome.name!r} is unordered. Pick with `level` one of {names}.")
    place = match_level(outcome.column, level)
    return outcome.levels[place], np.eye(len(outcome.levels))[place]


def _strata(schema: Schema, given: Sequence[str] | str) -> tuple[str, ...]:
    known = {name_key(column.name): column.name for column in schema.covariates}
    names = [given] if isinstance(given, str) else list(given)
    if unknown := [name for name in names if name_key(str(name)) not in known]:
        raise InputError(
            f"A plan's `strata` are among its covariates, and {listed(unknown)} is not. Add it to"
            " `covariates`."
        )
    return tuple(known[name_key(str(name))] for name in names)


def _default_sizes(world: World, effect: float, protocol: Protocol) -> list[int]:
    share, step = (
        protocol.treated_share,
        2 * protocol.cluster_size if protocol.cluster_size > 1 else 10,
    )
    needed = tables.size_for_power(math.sqrt(world.variance / (share * (1 - share))), effect)
    fewest = 4 * SMALLEST_ARM * protocol.cluster_size / min(share, 1 - share)
    largest = max(np.clip(needed * protocol.inflation, *_DEFAULT_LARGEST), fewest)
    return [math.ceil(largest / 4 / step) * step * quarters for quarters in (1, 2, 4)]


Measured = dict[str, float]


def _attempt(
    rehearsal: Rehearsal, scenario: Scenario, run: int
) -> tuple[int, Scenario, Measured | InputError]:
    seed = seed_from(rehearsal.world.options.seed, "plan", scenario._asdict(), run)
    try:
        with progress.listening(None):
            return run, scenario, rehearsal.run(seed, *scenario)
    except InputError as refusal:  # a small trial may hold no event; it is counted, not hidden
        return run, scenario, refusal


def _repeated(
    rehearsal: Rehearsal, scenarios: list[Scenario], planning: Planning
) -> tuple[dict[Scenario, pd.DataFrame], int]:
    """Each scenario's findings, with a row for each run, and how many runs were refused."""
    jobs = [partial(_attempt, rehearsal, s, run) for run in range(planning.runs) for s in scenarios]
    kept: dict[Scenario, dict[int, Measured]] = {scenario: {} for scenario in scenarios}
    refusals = []
    with closing(finished(jobs, planning.workers, planning.scheduler)) as results:
        for done, (run, scenario, found) in enumerate(results, start=1):
            if isinstance(found, InputError):
                refusals.append(found)
            else:
                kept[scenario][run] = found
            progress.advance("Simulating trials", done, len(jobs))
    if len(refusals) > planning.runs / 2:
        raise InputError(f"Many simulated trials could not be analysed. The first: {refusals[0]}")
    frames = {s: pd.DataFrame([runs[run] for run in sorted(runs)]) for s, runs in kept.items()}
    return frames, len(refusals)


def _simulate(recruiter: Recruiter, level: Label | None, planning: Planning) -> PlanRecord:
    world, take_up = recruiter.world, planning.take_up
    untreated, schema = math.isnan(world.estimate), world.dataset.schema
    if not (effect := planning.effect or world.estimate):
        raise InputError("The table shows no effect at all. Give the `effect` to detect.")
    sizes = tuple(planning.sizes or _default_sizes(world, effect, planning))
    biases = dict.fromkeys([0.0, *(planning.biases or [-effect if untreated else effect])])
    if bound := world.options.max_bias:  # its false positives are worst at its ends
        biases |= dict.fromkeys([-bound / take_up, bound / take_up])
    scenarios = [Scenario(effect, 0.0), *(Scenario(0.0, bias) for bias in biases)]
    responses = {scenario: world.responses(*scenario) for scenario in scenarios}
    rehearsal = Rehearsal(recruiter, responses, sizes, level)
    runs, refused = _repeated(rehearsal, scenarios, planning)
    table = tables.power_table(runs[scenarios[0]], sizes)
    needed = tables.needed_table(table, effect * take_up)
    anchored = float(needed["size"].iloc[-1])
    assigned = effect * take_up, [bias * take_up for bias in biases]
    return PlanRecord(
        arm=None if untreated else schema.arm_labels[1 - world.control],
        level=level,
        effect=effect,
        estimate=world.estimate,
        baseline=world.level(world.means[world.control]),
        explained=world.explained,
        protocol=recruiter.protocol,
        strata=recruiter.strata,
        runs=planning.runs,
        refused=refused,
        table=table,
        errors=tables.error_table(runs, sizes),
        verdicts=tables.verdict_table(runs, sizes),
        needed=needed,
        max_bias=bound,
        bounds=bounds_table(runs[scenarios[0]], max(sizes), anchored, *assigned, bound),
    )


def plan_trial(
    observational: Any, options: Options, planning: Planning
) -> tuple[PlanRecord, Description]:
    planning = checked_planning(planning)
    prior_weights(options)
    for name, instead in _IN_A_PLAN.items():
        if getattr(options, name) is not None:
            raise InputError(f"A plan has no trial's rows yet. {instead}, and leave out `{name}`.")
    if options.tabulated and planning.take_up < 1:
        raise InputError(
            "A table of counts cannot borrow under partial `take_up`. Leave out `family`."
        )
    if options.treatment is None and planning.effect is None:
        raise InputError(
            "Name the treatment column with `treatment`. If nobody in the table was treated, give"
            " the `effect` to detect instead."
        )
    strata, options = options.strata, replace(options, strata=())
    dataset = _two_arms(load_dataset(observational, None, options), planning.arm)
    check_scales(options, dataset.schema.outcome)
    level, scores = _followed(dataset.schema, planning.level)
    strata = _strata(dataset.schema, strata)
    world = build_world(dataset, options, scores)
    recruiter = Recruiter.of(world, narrowed(planning, Protocol), strata)
    return _simulate(recruiter, level, planning), Description.of(dataset)
