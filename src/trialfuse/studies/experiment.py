"""What a study is: experiments, each a function to repeat over a grid of cells."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any

import numpy as np

from trialfuse.digests import digest, seed_from
from trialfuse.errors import InputError

Cell = Mapping[str, Any]
Measures = Mapping[str, float | bool]

_MOST_CELLS = 100_000


@dataclass(frozen=True)
class Experiment:
    """`run(seed=..., **cell)`, repeated in each cell; it returns numbers by name.

    True or False is summarized as a share, a name ending in `_squared_error` as a root mean
    square, and NaN means that the measure does not apply to the run.
    """

    name: str
    run: Callable[..., Measures]
    cells: Sequence[Cell]
    runs: int = 200
    title: str = ""
    paired: Sequence[str] = ()
    """Settings left out of the seed, so that cells that differ only in them see the same data."""
    averaged_over: str | None = None
    """A setting to average over as well, in extra rows of the table."""
    published: Mapping[str, Sequence[float | None]] = field(default_factory=dict)
    """By measure, a reference figure for each cell."""

    def seed_of(self, study_seed: int, cell: int, run: int) -> int:
        """A seed that follows from the cell's settings, whatever its place in the grid."""
        settings = {k: v for k, v in self.cells[cell].items() if k not in self.paired}
        return seed_from(study_seed, self.name, settings, run)


@dataclass(frozen=True)
class Study:
    name: str
    experiments: Sequence[Experiment]
    notes: Sequence[str] = ()
    """Paragraphs shown under the tables."""
    counted: Sequence[str] = ()
    """Measures of work done, which are totalled and not averaged."""
    conclusions: Callable[[Any], Any] | None = None
    """From the frame of all runs, a frame to show last."""


def grid(**axes: Sequence[Any]) -> list[dict[str, Any]]:
    """Every combination of the axes' values, with the last axis changing fastest."""
    for name, values in axes.items():
        if not isinstance(values, list | tuple | range | np.ndarray) or len(values) == 0:
            raise InputError(f"In a grid, {name} must be a list of values to try, not {values!r}.")
    if (size := prod(map(len, axes.values()))) > _MOST_CELLS:
        raise InputError(f"The grid has {size:,} cells; the limit is {_MOST_CELLS:,}.")
    for name, values in axes.items():
        if len(set(map(digest, values))) < len(values):
            raise InputError(f"The grid lists a value of {name} twice. List each once.")
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
