"""Tables that are visited in batches of rows instead of being held."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import pandas as pd

from trialfuse.errors import InputError
from trialfuse.tables.table import GIGABYTE, Sum

_BATCHES_IN_BUDGET = 64  # a batch is decoded, typed and, where it has gaps, completed eightfold
_FEWEST_ROWS, MOST_ROWS = 256, 2**17


class Batches(Protocol):
    @property
    def names(self) -> list[Any]: ...

    @property
    def rows(self) -> int: ...

    def select(self, names: Sequence[Any]) -> Self:
        """The same batches with only some columns."""

    def fold(
        self, function: Callable[[pd.DataFrame], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        """The results of `function` on each batch, combined in the order of the rows. A batch is
        never empty, and its index holds its rows' numbers, from 1."""


def batch_rows(columns: int, memory: float) -> int:
    fitting = memory * GIGABYTE / (_BATCHES_IN_BUDGET * 8 * max(columns, 1))
    return int(min(max(fitting, _FEWEST_ROWS), MOST_ROWS))


def changed(what: object) -> InputError:
    return InputError(f"The rows of {what} changed after they were first read. Fit again.")
