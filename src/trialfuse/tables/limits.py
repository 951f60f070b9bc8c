"""The largest inputs that are accepted. Each is well above real use."""

from trialfuse.errors import InputError

MAX_COLUMNS = 50_000
MAX_FACTOR_LEVELS = 500
MAX_OUTCOME_LEVELS = 100
MAX_ARMS = 50
MAX_PARAMETERS = 10_000  # their information matrix is square: 0.8 GB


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
