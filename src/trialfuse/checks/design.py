"""Whether a declared design can be the trial's, and what it says of each person's chance."""

from dataclasses import replace

import numpy as np
from scipy.special import betainc

from trialfuse.arrays import Floats, Ints
from trialfuse.column import Column
from trialfuse.columns.identifiers import first_rows, group_codes
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import listed, quoted
from trialfuse.tables.table import Table

_MOST_MERGED = 0.2  # of the people. Past it the answer would rest on comparisons across strata
# Chances are wrong if what they imply is off by more than both luck and rounding.
_UNLIKELY, _ROUNDING = 1e-5, 0.02
_FAR_SCORE, _FAR_SHARE = 4.5, 0.1

_LACKING = (
    "An arm is lacking in {lacking:,} of the {strata:,} strata of {columns:list}, with {share:.1%} "
    "of the trial's people."
)
catalogue(
    {
        "merged_strata.together": f"{_LACKING} They are merged into one.",
        "merged_strata.with_another": (
            f"{_LACKING} They are merged with the smallest stratum that has every arm."
        ),
    }
)


def vet_design(
    trial: Table, raw: RawTable, arms: Column, roles: Roles, findings: Findings
) -> Table:
    """Everyone randomized, with the strata that lack an arm merged. Refuses impossible designs."""
    if roles.cluster:
        _vet_clusters(trial, raw, arms, roles)
    if roles.strata:
        strata = complete_strata(trial, len(arms.levels), roles, findings)
        trial = replace(trial, extras={**trial.extras, "stratum": strata.astype(float)})
    if roles.probability:
        _vet_probability(randomized_units(trial), arms, roles.probability)
    if roles.received:
        _vet_take_up(trial, arms, roles.received)
    return trial


def codes_of(table: Table, role: str) -> Ints:
    """Each row's stratum or cluster; zero if there are none."""
    return table.extras.get(role, np.zeros(len(table))).astype(np.intp)


def randomized_units(trial: Table) -> Table:
    """The trial itself or, if it has clusters, the first row of each."""
    if "cluster" not in trial.extras:
        return trial
    units = trial.take(first_rows(codes_of(trial, "cluster")))
    return replace(units, weights=np.ones(len(units)))


def people_by_arm(groups: Ints, arm: Ints, arms: int, weights: Floats | None = None) -> Floats:
    """(groups, arms)."""
    cells = np.bincount(groups * arms + arm, weights, (groups.max() + 1) * arms)
    return cells.astype(float).reshape(-1, arms)


def chance_of_own_arm(trial: Table, arms: int) -> Floats:
    """The known probability, or the arm's share of the units in the row's stratum."""
    if "probability" in trial.extras:
        return trial.extras["probability"]
    units = randomized_units(trial)
    sizes = people_by_arm(codes_of(units, "stratum"), units.arm, arms, units.weights)
    return (sizes / sizes.sum(axis=1, keepdims=True))[codes_of(trial, "stratum"), trial.arm]


def _vet_clusters(trial: Table, raw: RawTable, arms: Column, roles: Roles) -> None:
    name, clusters = roles.cluster, codes_of(trial, "cluster")
    first = first_rows(clusters)[clusters]
    shared = (
        (
            trial.arm,
            f"differ in {arms.name!r}. `cluster` is the unit that was given one arm as a whole. If "
            f"people were randomized within {name!r}, pass strata=[{name!r}] instead; a crossover "
            "trial is not handled",
        ),
        (
            trial.extras.get("stratum"),
            f"differ in {listed(roles.strata)}. A cluster lies within one stratum: mend those rows "
            "or, if the numbers start again in each stratum, give each cluster its own",
        ),
        (
            trial.extras.get("probability"),
            f"differ in {roles.probability!r}. Give each row the chance that its cluster had",
        ),
    )
    for values, fault in shared:
        if values is not None and (differs := ~np.isclose(values, values[first], 0, 1e-6)).any():
            row = int(differs.argmax())
            one, other = (quoted(raw.frame.index[at]) for at in (first[row], row))
            raise InputError(
                f"Rows {one} and {other} of {raw.title} are in one cluster of {name!r}, but "
                f"{fault}."
            )
    seen = np.unique(first[~np.isnan(trial.outcome)])
    sizes = np.bincount(trial.arm[seen], minlength=len(arms.levels))
    if sizes.min() < 2:
        raise InputError(
            f"The arm {arms.name!r} = {arms.levels[sizes.argmin()]!r} has outcomes from only one "
            f"cluster of {name!r}, so its effect cannot be told from that cluster's. Each arm "
            "needs two or more: check `cluster`, or declare that arm in `missing`."
        )


def complete_strata(trial: Table, arms: int, roles: Roles, findings: Findings) -> Ints:
    """Each row's stratum, once those that lack an arm are merged."""
    strata = codes_of(trial, "stratum")
    people = people_by_arm(strata, trial.arm, arms, trial.weights)
    merged, sizes = (people == 0).any(axis=1), people.sum(axis=1)
    if not merged.any():
        return strata
    share = sizes[merged].sum() / sizes.sum()
    lacking = int(merged.sum())
    if share > _MOST_MERGED:
        raise InputError(
            f"An arm is lacking in {lacking:,} of the {len(sizes):,} strata of "
            f"{listed(roles.strata)}, with {share:.0%} of the trial's people; the limit is a "
            "fifth. Name fewer or coarser `strata`, within which every arm was possible. If whole "
            "groups were given one arm, name them in `cluster` instead."
        )
    key = "merged_strata.together"
    if (people[merged].sum(axis=0) == 0).any():
        key = "merged_strata.with_another"
        merged[np.where(merged, np.inf, sizes).argmin()] = True
    findings.note(key, *roles.strata, lacking=lacking, strata=len(sizes), share=share)
    return group_codes([np.where(merged[strata], -1, strata)])


def _vet_probability(units: Table, arms: Column, name: str) -> None:
    """Under true chances p, the sum of 1/p over any arm estimates the number of units."""
    chance, weights, total = units.extras["probability"], units.weights, units.weights.sum()
    need = (
        f"Column {name!r} cannot be each person's chance of the arm that they were given, which "
        "`probability` needs"
    )
    two = len(arms.levels) == 2
    if two and not _likelier_arm_as_often(chance, weights):
        raise InputError(
            f"{need}: the likelier arm was not given as often as it says. If it is everyone's "
            "chance of the treatment, give one minus it in the control's rows."
        )
    for arm, level in enumerate(arms.levels):
        own = units.arm == arm
        # With more arms, the chance of an arm that was not given is unknown: take the least.
        of_arm = np.where(own, chance, 1 - chance if two else chance.min())
        implied, error = weights[own] @ (1 / chance[own]), np.sqrt(weights @ (1 / of_arm - 1))
        if abs(implied - total) > max(_FAR_SCORE * error, _FAR_SHARE * total):
            raise InputError(
                f"{need}: by those chances, the arm {arms.name!r} = {level!r} comes from "
                f"{implied:,.0f} randomized, not {total:,.0f}. Check the column, and that the "
                "trial holds everyone who was randomized."
            )


def _likelier_arm_as_often(chance: Floats, weights: Floats) -> bool:
    """With two arms. The count's tails are at most the binomial's at the mean chance (Hoeffding
    1956)."""
    weights = weights * (chance != 0.5)
    if not (total := weights.sum()):
        return True
    given, expected = weights @ (chance > 0.5), weights @ np.maximum(chance, 1 - chance) / total
    if given / total < expected:
        given, expected = total - given, 1 - expected
    tail = betainc(given, total - given + 1, expected)
    return bool(tail > _UNLIKELY or given / total - expected < _ROUNDING)


def _vet_take_up(trial: Table, arms: Column, name: str) -> None:
    weights = trial.weights / chance_of_own_arm(trial, len(arms.levels))
    weights = weights * ~np.isnan(trial.extras["received"])
    for arm, level in enumerate(arms.levels):
        own, took = trial.arm == arm, trial.extras["received"] == arm
        inside, outside = (np.average(took[rows], weights=weights[rows]) for rows in (own, ~own))
        if inside <= outside + 1e-12:
            raise InputError(
                f"By {name!r}, nobody complied: {inside:.0%} of those assigned to {arms.name!r} = "
                f"{level!r} took it, and {outside:.0%} of the others. `received` holds the arm "
                "that was taken, not whether a person obeyed: check its coding, or leave it out."
            )
