"""Many trials beside one registry, whose search is most of a fit's cost."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from trialfuse.analyses.search import analyse
from trialfuse.arrays import Floats, Ints
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.retrial import with_trial
from trialfuse.fusion.sides import Sides
from trialfuse.inference.anchored import Anchoring
from trialfuse.loading.load import load_dataset
from trialfuse.options import Options, gather_options

TRIALS = 20  # for each registry


def searched(registry: pd.DataFrame, trial: pd.DataFrame, **roles: Any) -> Analysis:
    options = gather_options(Options, **roles)
    return analyse(load_dataset(registry, trial, options), options)[0]


def anchorings(analysis: Analysis, trials: Iterable[Ints]) -> Iterator[Anchoring]:
    """Each of `trials` is some rows of the analysis's own, and shares its prognosis."""
    dataset, prognosis = analysis.dataset, analysis.anchoring.prognosis
    assert prognosis is not None
    for rows in trials:
        one = replace(dataset, trial=dataset.randomized.take(rows))
        yield replace(analysis.anchoring, dataset=one, prognosis=prognosis[..., rows])


def analyses(
    registry: pd.DataFrame, everyone: pd.DataFrame, count: int = TRIALS, **roles: Any
) -> list[Analysis]:
    """`everyone` is cut into `count` trials."""
    options, size = gather_options(Options, **roles), len(everyone) // count
    dataset = load_dataset(registry, everyone, options)
    assert dataset.trial is not None
    trials = [dataset.trial.take(slice(size * at, size * (at + 1))) for at in range(count)]
    first = analyse(replace(dataset, trial=trials[0]), options)[0]
    return [with_trial(first, trial) for trial in trials]


def biased(sides: Sides, change: Floats) -> Sides:
    """With `change` (arms, outputs) added to the registry's means."""
    estimate = replace(sides.correction.estimate, value=sides.correction.estimate.value + change)
    return replace(sides, correction=replace(sides.correction, estimate=estimate))
