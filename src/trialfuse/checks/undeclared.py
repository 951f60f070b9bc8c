"""Signs of an undeclared design: whole groups in one arm, and weights that are not counts."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from trialfuse.arrays import Floats, Ints
from trialfuse.checks.design import chance_of_own_arm, codes_of, people_by_arm
from trialfuse.checks.ids import person_columns
from trialfuse.columns.identifiers import BLANK, first_rows, group_codes, read_keys
from trialfuse.columns.names import key_names
from trialfuse.columns.numeric import plain_block, plain_places, quick_numbers
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings, catalogue
from trialfuse.tables.roles import Roles
from trialfuse.tables.spelling import has_id_name, listed, name_key
from trialfuse.tables.table import Table

_FEWEST_GROUPS = 8  # fewer are more likely finer arms than clusters
_IN_ONE_ARM = 0.9  # of the rows in groups, so that a mistyped arm does not hide the design
_LIKELIER = 1e6  # than under individual randomization, which by Markov's inequality is that rare
_SCREENED_TIES = 0.75  # of the sampled pairs of rows with one value, the share in one arm
_OF_THE_TREATMENT = re.compile(
    r"\b(dos(e|age|ing)s?|act?arm(cd)?|arm(s|cd)?|trt\w*|treat\w*"
    r"|regimen|condition|drug|kit|lot)\d*\b"
)
_SAMPLING_NAME = re.compile(
    r"\b(sampl\w*|survey|svy|design|propensity|ipt?w|s?iptw|p ?w(eigh|g)?t"
    r"|finalwg?t|wt(mec|int)\w*)\b"
)
_MANY_PEOPLE = 10  # who would hardly ever share a row of precise measurements

catalogue(
    {
        "shared_measurement": (
            "In {table}, people with the same {column!r} nearly always have the same arm, as if"
            " households or sites were randomized whole. If so, the interval is too narrow: add"
            " the column that names them, and pass it as `cluster`."
        )
    }
)


def vet_undeclared_clusters(
    trial: Table, raw: RawTable, arms: int, roles: Roles, findings: Findings
) -> None:
    """Refuses a trial in which some column's groups, of rows or of the declared clusters, each
    have one arm."""
    chances, arm = chance_of_own_arm(trial, arms), trial.arm
    if "cluster" in trial.extras:
        rows = first_rows(codes_of(trial, "cluster"))
        raw, chances, arm = raw.take(np.isin(np.arange(len(raw)), rows)), chances[rows], arm[rows]
    names = raw.readable(besides={*key_names(roles), *roles.strata, *roles.trusted})
    found = {}
    for name in _screened(raw, names, arm):
        keys = read_keys(raw, name)
        groups, mixed, evidence = _groups_in_one_arm(keys, arm, arms, chances)
        # An outcome may tie a few rows within arms, by being imputed or measured in batches.
        widespread = (pd.Index(keys).duplicated(keep=False) & (keys != BLANK)).mean() >= 0.5
        plain = evidence > math.log(_LIKELIER) and (widespread or has_id_name(name))
        if not plain or _is_dose(raw, name, arm):
            continue
        if mixed and _measurements(raw, name) is not None:  # it could not be the `cluster`
            findings.warn("shared_measurement", name, table=raw.title)
        else:
            found[name] = groups, evidence
    if not found:
        return
    names = sorted(found, key=lambda name: (not has_id_name(name), -found[name][1]))
    others = f" The same holds for {listed(names[1:])}." if len(names) > 1 else ""
    findings.refuse(
        "undeclared_clusters",
        f"In {raw.title}, {roles.treatment!r} is the same within {found[names[0]][0]:,} groups of "
        f"{names[0]!r}, far beyond chance.{others} If those groups were randomized whole, or are "
        f"people with several rows, pass cluster={names[0]!r}: without it the interval is too "
        f"narrow. If each row was randomized by itself, pass trusted={names!r}, and use no such "
        "column as a covariate.",
        *names,
    )


def _screened(raw: RawTable, names: Sequence[str], arm: Ints) -> list[str]:
    """The columns whose equal values mostly share an arm in a sample. Among 16 sqrt(n) rows, even
    groups of two meet about 128 times."""
    size = min(len(raw), max(400, int(16 * math.sqrt(len(raw)))))
    rng = np.random.default_rng(0)
    rows = np.sort(rng.choice(len(raw), size, replace=False))
    sample = raw.take(np.bincount(rows, minlength=len(raw)) > 0)
    places = np.array(plain_places(sample, names), dtype=int)
    values = np.full((len(names), size), np.nan)
    values[places >= 0] = plain_block(sample, places[places >= 0].tolist())
    for at in np.flatnonzero(places < 0).tolist():
        with suppress(InputError):  # lists, which are refused only if they are used
            if (numbers := quick_numbers(sample, names[at])) is None:
                keys = read_keys(sample, names[at])
                numbers = np.where(keys == BLANK, np.nan, group_codes([keys]))
            values[at] = numbers
    shuffled = rng.permutation(size)  # a file may be sorted by arm
    values, arm = values[:, shuffled], arm[rows][shuffled]
    order = np.argsort(values, axis=1, kind="stable")
    ordered = np.take_along_axis(values, order, axis=1)
    tied = ordered[:, 1:] == ordered[:, :-1]
    ties, alike = tied.sum(axis=1), (tied & (np.diff(arm[order], axis=1) == 0)).sum(axis=1)
    suspect = (ties >= _FEWEST_GROUPS) & (alike >= _SCREENED_TIES * ties)
    return [names[at] for at in np.flatnonzero(suspect).tolist()]


def _groups_in_one_arm(keys: Ints, arm: Ints, arms: int, chances: Floats) -> tuple[int, int, float]:
    """How many groups of several rows lie in one arm and in several, and the log likelihood ratio
    for their having been randomized whole. Zeros if they do not look like clusters."""
    if not (known := keys != BLANK).any():
        return 0, 0, 0.0
    groups, arm, chances = group_codes([keys[known]]), arm[known], chances[known]
    rows = people_by_arm(groups, arm, arms)
    sizes = rows.sum(axis=1)
    shared = sizes > 1
    whole = shared & (rows.max(axis=1) == sizes)
    if (
        whole.sum() < _FEWEST_GROUPS
        or rows[shared].max(axis=1).sum() < _IN_ONE_ARM * sizes[shared].sum()
        # A dose, or whatever only the treated have, has one value in the other arm.
        or ((rows > 0).sum(axis=0) < 2).any()
    ):
        return 0, 0, 0.0
    # Each later row of a whole group repeats the first one's arm. Any groups might have been whole.
    later = whole[groups]
    later[first_rows(groups)] = False
    count, mixed = int(shared.sum()), int((shared & ~whole).sum())
    choices = math.lgamma(count + 2) - math.lgamma(mixed + 1) - math.lgamma(count - mixed + 1)
    return int(whole.sum()), mixed, float(-np.log(chances[later]).sum() - choices)


def _measurements(raw: RawTable, name: str) -> Floats | None:
    """The column's numbers, if some are fractions, as those that name groups never are."""
    numbers = quick_numbers(raw, name)
    return numbers if numbers is not None and (numbers > np.floor(numbers)).any() else None


def _is_dose(raw: RawTable, name: str, arm: Ints) -> bool:
    """It is named for the treatment, or is a measurement with a range of its own in each arm."""
    if _OF_THE_TREATMENT.search(name_key(name)) and not has_id_name(name):
        return True
    if (numbers := _measurements(raw, name)) is None:
        return False
    ranked = arm[np.argsort(numbers)[: np.count_nonzero(~np.isnan(numbers))]]
    return np.count_nonzero(np.diff(ranked)) == arm.max()


def vet_weights(table: Table, raw: RawTable, roles: Roles, findings: Findings) -> None:
    """Refuses `weights` that cannot be counts of people with the same values."""
    name, weights = str(roles.weights), table.weights
    if name in roles.trusted or (weights == 1).all():
        return
    if (weights % 1).any():
        sign = "are not whole numbers"
    elif _SAMPLING_NAME.search(name_key(name)):
        sign = "are named like sampling weights"
    elif np.median(weights) >= _MANY_PEOPLE and np.ptp(weights) and _are_people(table, raw, roles):
        sign = "are large, though each row seems to be one person"
    else:
        return
    findings.refuse(
        "sampling_weights",
        f"The weights {name!r} in {raw.title} {sign}. `weights` counts people who were seen, so "
        "sampling weights there give intervals of the wrong width: pass "
        f"sampling_weights={name!r} to `fit` instead. If they are counts, pass trusted=[{name!r}].",
        name,
    )


def _are_people(table: Table, raw: RawTable, roles: Roles) -> bool:
    """The cells of a table of counts share their values with other cells, and have no id."""
    head = np.sort(np.vstack([table.outcome[:1000], table.values[:, :1000]]), axis=1)
    distinct = (np.diff(head, axis=1) > 0).sum(axis=1)
    measured = (distinct > max(20, head.shape[1] / 2)) & (head > np.floor(head)).any(axis=1)
    return bool(measured.any() or person_columns(raw, roles))
