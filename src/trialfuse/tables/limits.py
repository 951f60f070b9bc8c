"""The largest inputs that are accepted. Each is well above real use."""

import numpy as np

from trialfuse.errors import InputError
from trialfuse.tables.table import Schema

MAX_COLUMNS = 50_000
MAX_FACTOR_LEVELS = 5_000
MAX_SPELLINGS = 2 * MAX_FACTOR_LEVELS  # of one column's levels, before those that agree are merged
MAX_UNSHRUNK_LEVELS = 500  # where each has a coefficient or a cell: in `regress`, and in tables
MAX_OUTCOME_LEVELS = 100
MAX_ARMS = 50
MAX_SOURCES = 20
MAX_ARM_RESPONSES = 500  # arms times outcome levels: every draw has so many for each person
MAX_PARAMETERS = 6_000  # their information matrix is square, 0.3 GB, and a search holds a few
# With many predictors, each covariate brings a block of coefficients into every subset's fit.
MAX_BLOCK_PARAMETERS, _FEW_PREDICTORS = 750, 9

# A coefficient for each level costs little, and assumes less, up to these numbers.
_FEW_LEVELS, _MOST_OF_ONE_FACTOR, _MOST_OF_ALL_FACTORS = 8, 100, 400


def wide_factors(schema: Schema) -> list[int]:
    """The covariates whose levels are shrunk together: those whose levels would take too many
    coefficients over the arms, alone or with the factors that have no more levels."""
    levels = np.array([len(column.levels) for column in schema.covariates], dtype=int)
    many = np.flatnonzero(levels > _FEW_LEVELS)
    sizes = (levels[many] - 1) * schema.arm_count * schema.outcome.family().predictors
    together = (sizes[:, None] >= sizes) @ sizes
    return many[(sizes > _MOST_OF_ONE_FACTOR) | (together > _MOST_OF_ALL_FACTORS)].tolist()


def _refuse_unshrunk_levels(schema: Schema, where: str) -> None:
    for column in schema.covariates:
        if len(column.levels) > MAX_UNSHRUNK_LEVELS:
            raise InputError(
                f"Column {column.name!r} has {len(column.levels):,} categories; {where} the limit"
                f" is {MAX_UNSHRUNK_LEVELS}. Group them with `recode`, or `exclude` the column."
            )


def _refuse_too_many_parameters(schema: Schema, wide: set[int]) -> None:
    """Without curves and interactions, which have a budget of their own."""
    predictors = schema.outcome.family().predictors
    count = predictors * schema.arm_count + predictors * sum(
        1 if place in wide else max(len(column.levels) - 1, 1)
        for place, column in enumerate(schema.covariates)
    )
    most = MAX_PARAMETERS if predictors <= _FEW_PREDICTORS else MAX_BLOCK_PARAMETERS
    if count > most:
        outcome = "for an outcome of so many unordered levels " * (most < MAX_PARAMETERS)
        raise InputError(
            f"The model would have {count:,} parameters; {outcome}the limit is {most:,}. Name"
            " fewer covariates, or group the levels of factors or the outcome with `recode`."
        )


def refuse_too_large(schema: Schema, shrunk: bool = True) -> None:
    """The limits that the columns' types decide. Unless `shrunk`, each level has a coefficient."""
    arms, levels = schema.arm_count, len(schema.outcome.levels)
    if arms * levels > MAX_ARM_RESPONSES:
        raise InputError(
            f"There are {arms} arms and {levels} levels of {schema.outcome.name!r}; the limit is"
            f" {MAX_ARM_RESPONSES} for their product. Group the arms or the levels with `recode`."
        )
    if schema.roles.tabulated:
        _refuse_unshrunk_levels(schema, "for a table of counts")
    elif shrunk:
        _refuse_too_many_parameters(schema, set(wide_factors(schema)))
    else:
        _refuse_unshrunk_levels(schema, "in one regression")
        _refuse_too_many_parameters(schema, set())


def refuse_too_wide(columns: int, title: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"There are {columns:,} columns in {title}; the limit is {MAX_COLUMNS:,}. "
            "Pass a table with fewer, one row for each person."
        )
