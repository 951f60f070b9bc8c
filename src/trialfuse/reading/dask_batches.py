"""A Dask frame as batches of rows. A pass runs on the workers, and its sums come back."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from trialfuse import progress
from trialfuse.reading.batches import MOST_ROWS, changed
from trialfuse.tables.table import Sum

_FAN_IN = 8


def _on_partition(
    function: Callable[[pd.DataFrame], Sum],
    combine: Callable[[Sum, Sum], Sum],
    size: int,
    frame: pd.DataFrame,
    before: int,
    length: int,
) -> Sum:
    if len(frame) != length:
        raise changed("the Dask frame")
    frame = frame.set_axis(pd.RangeIndex(before + 1, before + 1 + length))
    batches = (frame.iloc[first : first + size] for first in range(0, length, size))
    return functools.reduce(combine, map(function, batches))


@dataclass(frozen=True)
class DaskBatches:
    frame: Any
    lengths: tuple[int, ...]  # of the partitions
    size: int = MOST_ROWS  # of a batch

    @staticmethod
    def open(frame: Any) -> "DaskBatches":
        return DaskBatches(frame, tuple(map(int, frame.map_partitions(len).compute())))

    @property
    def names(self) -> list[Any]:
        return list(self.frame.columns)

    @property
    def rows(self) -> int:
        return sum(self.lengths)

    def select(self, names: Sequence[Any]) -> Self:
        return replace(self, frame=self.frame[list(names)])

    @functools.cached_property
    def _partitions(self) -> list[Any]:
        # Dask's optimizer would join small partitions, differently for each choice of columns.
        return self.frame.to_delayed(optimize_graph=False)

    def fold(
        self, function: Callable[[pd.DataFrame], Sum], combine: Callable[[Sum, Sum], Sum], task: str
    ) -> Sum:
        """The tree of sums is fixed by the partitions' places, so no result depends on which
        worker ran what, or on which was lost: the scheduler runs a lost worker's tasks again."""
        from dask.delayed import delayed

        if len(self._partitions) != len(self.lengths):
            raise changed("the Dask frame")
        # The function travels inside each task. As a task of its own it would draw partitions to
        # the worker that held it.
        run = delayed(functools.partial(_on_partition, function, combine, self.size), pure=False)
        join = delayed(functools.partial(functools.reduce, combine), pure=False)
        starts = itertools.accumulate(self.lengths, initial=0)
        nodes = [
            run(part, before, length)
            for part, before, length in zip(self._partitions, starts, self.lengths, strict=False)
            if length
        ]
        while len(nodes) > _FAN_IN:
            groups = (nodes[first : first + _FAN_IN] for first in range(0, len(nodes), _FAN_IN))
            nodes = [join(group) for group in groups]
        return functools.reduce(combine, _computed(nodes, task))


def _computed(nodes: list[Any], task: str) -> list[Any]:
    """On the current client if there is one, and otherwise on Dask's own threads."""
    from dask.base import compute, get_scheduler

    client: Any = getattr(get_scheduler(), "__self__", None)
    if not hasattr(client, "cancel"):
        return list(compute(*nodes))
    futures = client.compute(nodes)
    results: list[Any] = []
    try:
        for future in futures:
            progress.advance(task, len(results), len(futures))
            results.append(future.result())
    except BaseException:
        client.cancel(futures)
        raise
    progress.advance(task, 1, 1)
    return results
