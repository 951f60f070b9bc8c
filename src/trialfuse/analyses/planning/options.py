"""Checking what a user asks of a plan."""

from dataclasses import replace

import numpy as np

from trialfuse.analyses.sensitivity.assumed_bias import checked_biases
from trialfuse.checked import checked_count, checked_number
from trialfuse.errors import InputError
from trialfuse.options import Planning
from trialfuse.parallel import check_workers

_LARGEST_TRIAL, _MOST_SIZES, _MOST_RUNS = 100_000, 20, 100_000
SMALLEST_ARM = 5


def checked_planning(planning: Planning) -> Planning:
    share = checked_number("`treated_share`", planning.treated_share, 0.05, 0.95)
    given = np.atleast_1d(np.asarray(planning.sizes, dtype=object))
    sizes = sorted({checked_count("Each of `sizes`", size, 10, _LARGEST_TRIAL) for size in given})
    biases = [] if planning.biases is None else checked_biases(planning.biases).tolist()
    if max(len(sizes), len(biases)) > _MOST_SIZES:
        raise InputError(f"Give at most {_MOST_SIZES} `sizes`, and as many `biases`.")
    members = checked_count("`cluster_size`", planning.cluster_size, 1, _LARGEST_TRIAL // 40)
    if (members > 1) != (planning.cluster_correlation is not None):
        raise InputError("A trial of clusters needs both `cluster_size` and `cluster_correlation`.")
    checked_number("`cluster_correlation`", planning.cluster_correlation or 0, 0, 0.9)
    checked_number("`dropout`", planning.dropout, 0, 0.8)
    checked_number("`take_up`", planning.take_up, 0.05, 1)
    if sizes and round(sizes[0] / members * min(share, 1 - share)) < SMALLEST_ARM:
        units = "clusters" if members > 1 else "people"
        raise InputError(f"Each arm needs at least {SMALLEST_ARM} {units}. Give larger `sizes`.")
    effect = planning.effect
    if effect is not None and not (effect := checked_number("`effect`", effect, -1e100, 1e100)):
        raise InputError("`effect` is the difference to detect, so it cannot be zero.")
    check_workers(planning.workers, planning.scheduler)
    checked_count("`runs`", planning.runs, 10, _MOST_RUNS)
    return replace(planning, sizes=sizes, biases=biases, effect=effect, treated_share=share)
