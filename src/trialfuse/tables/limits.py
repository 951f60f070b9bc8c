"""The largest inputs that are accepted. Each is well above real use."""

from trialfuse.errors import InputError
from trialfuse.tables.table import Schema

MAX_COLUMNS = 50_000
MAX_FACTOR_LEVELS = 500
MAX_OUTCOME_LEVELS = 100
MAX_ARMS = 50
MAX_PARAMETERS = 10_000  # their information matrix is square: 0.8 GB

# A factor is wide if it has more than so many levels, which would take more than so many
# coefficients over the arms. Below that, a coefficient for each costs little and assumes less.
_FEW_LEVELS, _MOST_FACTOR_COEFFICIENTS = 8, 100


def wide_factors(schema: Schema) -> list[int]:
    """The covariates whose levels are shrunk together, rather than given a coefficient each."""
    each = schema.arm_count * schema.outcome.family().predictors
    return [
        place
        for place, column in enumerate(schema.covariates)
        if len(column.levels) > _FEW_LEVELS
        and (len(column.levels) - 1) * each > _MOST_FACTOR_COEFFICIENTS
    ]


def refuse_too_many_parameters(count: int, mend: str) -> None:
    if count > MAX_PARAMETERS:
        raise InputError(
            f"The model would have {count:,} parameters; the limit is {MAX_PARAMETERS:,}. {mend}"
        )


def refuse_too_wide(columns: int, title: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"There are {columns:,} columns in {title}; the limit is {MAX_COLUMNS:,}. "
            "Pass a table with fewer, one row for each person."
        )
