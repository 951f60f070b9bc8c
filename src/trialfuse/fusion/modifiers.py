"""The covariates that change the treatment's effect, by both tables.

An effect that is the same for all on the link's scale varies as a difference, and one that is the
same as a difference varies on the link's scale. Neither singles anyone out, so a modifier has to
show on both scales.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trialfuse.arrays import Floats, Mask
from trialfuse.fusion.analysis import Analysis
from trialfuse.fusion.backend import IDENTIFIABLE
from trialfuse.fusion.differences import Differences
from trialfuse.fusion.hypotheses import RELATED
from trialfuse.fusion.predictive import Draws
from trialfuse.fusion.wald import excludes_zero, usual_terms
from trialfuse.inference.intervals import joint_test

_DIFFERENCE_LEVEL = 0.03  # short of 5%: the models of gaps and of censoring count as known
_SLIGHT = 0.1  # a modifier's bias


class Modifiers(NamedTuple):
    """(covariates,) each."""

    chances: Floats  # of a term that modifies the effect
    on_link: Mask
    on_both: Mask


def _trusted_tables(analysis: Analysis, posterior: Draws) -> Iterator[Differences]:
    """The trial, and the observational table if likelier than not it has the trial's modifiers."""
    schema, found = analysis.dataset.schema, analysis.fusion.over_hypotheses
    yield Differences.of_trial(schema, analysis.scores)
    biases = {each.name: each.modifiers for each in RELATED} | {IDENTIFIABLE: 0.0}
    deviations = np.array([biases.get(name, np.inf) for name in found.hypotheses])
    chances = found.probabilities[slight := deviations < _SLIGHT]
    if chances.sum() > 0.5 and not analysis.rejected:
        deviation = float(np.sqrt(np.average(deviations[slight] ** 2, weights=chances)))
        yield Differences.of_source(schema, analysis.source, posterior, deviation)


def modifiers(analysis: Analysis, posterior: Draws) -> Modifiers:
    """A covariate modifies on the link's scale if that is likelier than not, and its slopes are
    clear of zero. One of the observational table fails that when the table may be biased and the
    trial does not show it too."""
    basis, columns = posterior.basis, posterior.columns
    slopes = posterior.points[:, posterior.family.own_count :]
    slopes = slopes.reshape(len(slopes), len(columns), -1)
    covariates = basis.covariates_in(columns[:, None]).T
    members = covariates & basis.modifies[columns]
    chances, on_link = np.zeros(len(members)), np.zeros(len(members), dtype=bool)
    for covariate in np.flatnonzero(members.any(axis=1)).tolist():
        own = slopes[:, members[covariate]].reshape(len(slopes), -1)
        held = own.any(axis=1)
        chances[covariate] = held.mean()
        on_link[covariate] = held.mean() > 0.5 and excludes_zero(own[held])
    if not on_link.any() or posterior.family.straight.mean_link == "identity":
        return Modifiers(chances, on_link, on_link)

    shares = slopes.any(axis=2).mean(axis=0)
    owners, on_both = usual_terms(shares * members[on_link]), on_link.copy()
    used = owners.any(axis=0)
    tables = [
        each.along(basis, columns[used], owners[:, used])
        for each in _trusted_tables(analysis, posterior)
    ]
    p_values = [joint_test(sum(rest, first))[3] for first, *rest in zip(*tables, strict=True)]
    # An equal difference makes a modifier on the link's scale of any covariate that matters.
    tests = np.sum(covariates[:, shares > 0.5].any(axis=1) | on_link)
    on_both[on_link] = np.array(p_values) < _DIFFERENCE_LEVEL / tests
    return Modifiers(chances, on_link, on_both)
