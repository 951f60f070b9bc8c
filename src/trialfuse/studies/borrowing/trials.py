"""Many trials beside one registry, whose search is most of a fit's cost."""

from dataclasses import replace
from typing import Any

import pandas as pd

from trialfuse.analyses.search import analyse
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.retrial import with_trial
from trialfuse.loading.load import load_dataset
from trialfuse.options import Options, gather_options

TRIALS = 20  # for each registry


def analyses(
    registry: pd.DataFrame, everyone: pd.DataFrame, count: int = TRIALS, **roles: Any
) -> list[Analysis]:
    """`everyone` is cut into `count` trials."""
    options, size = gather_options(Options, **roles), len(everyone) // count
    dataset = load_dataset(registry, everyone, options)
    assert dataset.trial is not None
    trials = [dataset.trial.take(slice(size * at, size * (at + 1))) for at in range(count)]
    searched = analyse(replace(dataset, trial=trials[0]), options)[0]
    return [with_trial(searched, trial) for trial in trials]
