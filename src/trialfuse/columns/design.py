"""Reading the columns that say how the trial was randomized, and whom each row represents."""

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.column import Column
from trialfuse.columns.cells import read_cells
from trialfuse.columns.covariates import read_numbers
from trialfuse.columns.factors import encode_factor
from trialfuse.columns.identifiers import BLANK, group_codes, own_groups, read_keys
from trialfuse.columns.names import require
from trialfuse.columns.numeric import quick_numbers
from trialfuse.errors import InputError
from trialfuse.reading.raw import RawTable
from trialfuse.tables.findings import Findings
from trialfuse.tables.roles import Roles


def read_trial_design(raw: RawTable, seen: Mask, arms: Column, roles: Roles) -> dict[str, Floats]:
    """The extras of everyone who was randomized. What a drop-out took may be as unknown as their
    outcome, which is `seen` in the others."""
    extras = {}
    if roles.strata:
        keys = [_full_keys(raw, name, "stratum") for name in roles.strata]
        extras["stratum"] = group_codes(keys).astype(float)
    if roles.cluster:
        extras["cluster"] = group_codes([_full_keys(raw, roles.cluster, "cluster")]).astype(float)
    if roles.probability:
        chances = extras["probability"] = read_numbers(raw, roles.probability, roles, Findings())
        refuse_cells(
            raw,
            roles.probability,
            ~((chances > 0) & (chances < 1)),
            "`probability` is a person's chance of the arm that they were given, above 0 and below "
            "1. Give every row one, and remove people who had no chance of another arm",
        )
    if roles.sampling_weights:
        extras["sampling_weight"] = read_sampling_weights(raw, roles.sampling_weights, roles)
    if roles.received:
        require(raw, roles.received)
        mend = f"`received` holds the arm that was taken: `recode` it to the arms of {arms.name!r}."
        extras["received"] = encode_factor(read_cells(raw, roles.received), arms, mend)
        need = "`received` needs the arm that each person took. Fill it in, or leave the option out"
        refuse_cells(raw, roles.received, np.isnan(extras["received"]) & seen, need)
    return extras


def read_observational_design(raw: RawTable, roles: Roles) -> dict[str, Floats]:
    """The clusters and sampling weights, if the table has them."""
    extras = {}
    if roles.cluster and is_filled(raw, roles.cluster):
        extras["cluster"] = own_groups(read_keys(raw, roles.cluster)).astype(float)
    if roles.sampling_weights and is_filled(raw, roles.sampling_weights):
        extras["sampling_weight"] = read_sampling_weights(raw, roles.sampling_weights, roles)
    return extras


def is_filled(raw: RawTable, name: str) -> bool:
    """In a stacked table, a column that one source lacks is blank there."""
    if name not in raw.places:
        return False
    numbers = quick_numbers(raw, name)
    return bool((read_keys(raw, name) != BLANK if numbers is None else ~np.isnan(numbers)).any())


def read_sampling_weights(raw: RawTable, name: str, roles: Roles) -> Floats:
    weights = read_numbers(raw, name, roles, Findings())
    need = "`sampling_weights` must be above zero. Fill it in, or remove rows that represent nobody"
    refuse_cells(raw, name, ~(weights > 0), need)
    return weights


def _full_keys(raw: RawTable, name: str, group: str) -> Ints:
    require(raw, name)
    keys = read_keys(raw, name)
    need = f"everyone was randomized in some {group}. Fill it in, or `recode` it to a name"
    refuse_cells(raw, name, keys == BLANK, need)
    return keys


def refuse_cells(raw: RawTable, name: str, faulty: Mask, need: str) -> None:
    if faulty.any():
        others = f", one of {faulty.sum():,} such rows" if faulty.sum() > 1 else ""
        raise InputError(f"{raw.cell(name, int(faulty.argmax()))}{others}, but {need}.")
