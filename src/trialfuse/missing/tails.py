"""The hidden tail of a skewed covariate, from a continuous outcome that tells much about it.

The copula ties the outcome to a covariate's normal score. If it follows the value itself, the
copula misjudges how far the missing values reach, and the slope makes up for that. So the joint
distribution is fitted again by EM, with a regression of the outcome on both the values and their
scores in the copula's place (compatibility, in the sense of Bartlett and others 2015).
"""

from dataclasses import replace

import numpy as np

from trialfuse.arrays import Floats, Mask, softmax
from trialfuse.missing.coding import Coding, fit_coding, indicators
from trialfuse.missing.completer import Completer
from trialfuse.missing.joint import Joint, JointFitter
from trialfuse.tables.table import Schema, Table

FEWEST_GAPS = 0.05  # of a covariate's values; the model's error is of the order of this squared
COMPLETIONS = 16
_NEARLY_NORMAL = 0.98  # a value's correlation with its score, from which either serves
_ROUNDS = 4  # a slope that was a tenth too steep is then within a hundredth
_FIRST_STEPS, _LATER_STEPS = 20, 5  # of the regression, which costs less than new completions


def skewed_with_gaps(coding: Coding, table: Table, registered: Mask) -> Mask:
    gappy = np.average(np.isnan(table.values), axis=1, weights=table.weights) >= FEWEST_GAPS
    return registered & gappy & (coding.sizes == 0) & (coding.normality < _NEARLY_NORMAL)


class _Regression:
    """Of the outcome on the arms, the covariates and the `skewed` ones' scores."""

    def __init__(self, coding: Coding, skewed: Mask, arms: int, outcome: Floats) -> None:
        self.coding, self.scored, self.arms = coding, skewed[coding.owners], arms
        self.centre, self.spread = outcome.mean(), outcome.std()
        self.slopes: Floats = np.zeros(0)
        self.variance = np.inf

    def _columns(self, table: Table) -> Floats:
        """The outcome is the last."""
        values = self.coding.encode(table.values, scored=False)
        scores = self.coding.encode(table.values)[self.scored]
        arms, outcome = (
            indicators(table.arm, self.arms),
            (table.outcome - self.centre) / self.spread,
        )
        return np.vstack([np.ones(len(table)), arms, values, scores, outcome])

    def posterior(self, whole: Table, copies: Table, log_weights: Floats, steps: int) -> Floats:
        """The copies' `log_weights` (rows, copies) given the outcome, after some steps of EM."""
        known, filled = self._columns(whole), self._columns(copies)
        fixed = (known * whole.weights) @ known.T + 1e-6 * np.eye(len(known))
        logs = log_weights
        for _ in range(steps):
            if len(self.slopes):
                residuals = (filled[-1] - self.slopes @ filled[:-1]).reshape(logs.shape)
                logs = log_weights - residuals**2 / (2 * self.variance)
            sums = fixed + (filled * (softmax(logs).ravel() * copies.weights)) @ filled.T
            self.slopes = np.linalg.solve(sums[:-1, :-1], sums[:-1, -1])
            self.variance = max(sums[-1, -1] - self.slopes @ sums[:-1, -1], 1e-12) / sums[0, 0]
        return logs


def _filled(joint: Joint, table: Table, used: Mask, model: _Regression, done: int) -> Table:
    """The same people without gaps, each drawn from their posterior."""
    gappy = np.isnan(table.values[used]).any(axis=0)
    found = Completer(joint, used, True, COMPLETIONS, done).complete(table, np.flatnonzero(gappy))
    copies = table.take(found.rows.repeat(COMPLETIONS))
    copies = replace(copies, values=found.values.reshape(len(used), -1))
    whole = replace(table, values=np.nan_to_num(table.values)).take(np.flatnonzero(~gappy))
    logs = model.posterior(whole, copies, found.log_weights, _LATER_STEPS if done else _FIRST_STEPS)
    values = np.nan_to_num(table.values)
    values[:, gappy] = replace(found, log_weights=logs).drawn(np.random.default_rng(done))
    return replace(table, values=values)


def with_hidden_tails(
    joint: Joint, table: Table, schema: Schema, registered: Mask, skewed: Mask
) -> Joint:
    """`table` has a row for each person."""
    table = table.take(np.lexsort([*table.values[registered], table.arm, table.outcome]))
    model = _Regression(joint.coding, skewed, schema.arm_count, table.outcome)
    for done in range(_ROUNDS):
        filled, quantiles = (
            _filled(joint, table, registered, model, done),
            joint.coding.quantiles.copy(),
        )
        margins = [(values, filled.headcounts) for values in filled.values[skewed]]
        quantiles[skewed] = fit_coding([0] * len(margins), margins).quantiles
        fitter = JointFitter(filled, schema, replace(joint.coding, quantiles=quantiles), registered)
        joint = fitter.with_raw_guide(fitter.joint(registered))
    return joint
