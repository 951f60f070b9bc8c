"""Whether the effect, as a difference, varies along a covariate. No link is assumed.

Each person has a doubly robust score for the difference between an arm a and the control c,

    D = m(a, x) - m(c, x) + (y - m(arm, x)) · ([arm = a] / π(a | x) - [arm = c] / π(c | x)).

If the difference is the same for all, D is uncorrelated with any function of the covariates, under
any weights. People count by their overlap, 1 / (1 / π(a | x) + 1 / π(c | x)), so that no small
chance weighs much.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask, ratio_or_zero, sums_by
from trialfuse.fusion.fitted import responses_at
from trialfuse.fusion.predictive import Draws
from trialfuse.fusion.source import Source
from trialfuse.inference.design import Design
from trialfuse.inference.estimate import Estimate, Influence, Units
from trialfuse.inference.scores import Scores
from trialfuse.models.basis import INTERACTION, Basis
from trialfuse.tables.table import Schema


def _debiased(model: Draws, fused: Draws, of_modifiers: float) -> Draws:
    """The observational `model` with the arms' levels of the `fused` posterior. Its further points
    are moved by each of their errors, and by the deviation of each likely modifier's bias. Even a
    bias that is the same for all on the link's scale would pass for a difference that varies."""
    basis, first, width = model.basis, model.family.own_count, model.family.predictors
    levels = fused.points[:, fused.family.own_count :][:, : (count := basis.base_width * width)]
    shares = fused.points[:, fused.family.own_count :: width].astype(bool).mean(axis=0)
    likely = np.isin(model.columns, fused.columns[shares > 0.5])
    likely &= basis.kinds[model.columns] == INTERACTION
    moves = of_modifiers * np.eye(len(likely) * width)[likely.repeat(width)]
    moves = np.pad(moves, ((1 + count, 0), (first, 0)))
    root = np.linalg.qr((levels - levels.mean(axis=0)) / np.sqrt(len(levels)), mode="r")
    moves[1 : 1 + count, first : first + count] = root
    point = model.points.copy()
    point[0, first : first + count] = levels.mean(axis=0)
    return replace(model, points=point + moves)


@dataclass(frozen=True)
class Differences:
    """Of one table's people."""

    schema: Schema
    design: Design
    means: Floats  # (1 + errors, arms, outputs, rows): m, and then m moved by each error of a bias
    corrections: Floats  # (arms, outputs, rows): [arm = a] · (y - m) / π
    chances: Floats  # (arms, rows or 1): π
    exposures: Floats  # (rows,): over the mean of their arm

    @staticmethod
    def of_trial(schema: Schema, scores: Scores) -> "Differences":
        trial, design = scores.trial, scores.design
        own = trial.arm == np.arange(schema.arm_count)[:, None, None]
        means = 0.0 * own * scores.observed if scores.predicted is None else scores.predicted
        corrections = own * (scores.observed - means) * scores.seen / design.chances
        shares = own @ trial.weights / trial.weights.sum()
        return Differences(
            schema, design, means[None], corrections, shares, scores.relative_exposures
        )

    @staticmethod
    def of_source(
        schema: Schema, source: Source, fused: Draws, of_modifiers: float
    ) -> "Differences":
        table, entries, arms = source.table, source.entries, range(schema.arm_count)

        def by_row(values: Floats) -> Floats:
            return sums_by(entries.rows, entries.shares * values, len(table))

        own = table.arm == np.array(arms)[:, None]
        chances, corrections = np.zeros(own.shape), by_row(entries.residuals / source.chances)
        chances[source.treatment.arms] = by_row(source.treatment(entries.columns))
        exposures = table.extras.get("exposure", np.ones(len(table)))
        typical = ratio_or_zero(own @ (exposures * table.weights), own @ table.weights)
        assert isinstance(source.model, Draws)
        means = responses_at(_debiased(source.model, fused, of_modifiers), table, arms).swapaxes(
            0, 1
        )
        relative = ratio_or_zero(exposures, typical[table.arm])
        return Differences(
            schema, source.design, means, own[:, None] * corrections, chances, relative
        )

    def _by_arm(self) -> Iterator[tuple[Floats, Floats]]:
        """Against the control: D (1 + errors, quantities, rows), and its weights."""
        outcome, control, weights = self.schema.outcome, self.schema.control, self.exposures
        if outcome.range == (0, np.inf):  # a large mean has more noise
            sizes = self.means[0].mean(axis=(0, 1))
            weights = weights / (1 + ratio_or_zero(sizes, np.median(sizes, keepdims=True)))
        scores = np.array([each for _, each in outcome.quantities]) @ (
            self.means + self.corrections
        )
        for arm in self.schema.treated_arms:
            pair = self.chances[[arm, control]]
            yield (
                scores[:, arm] - scores[:, control],
                weights * ratio_or_zero(pair.prod(0), pair.sum(0)),
            )

    def along(self, basis: Basis, columns: Ints, owners: Mask) -> Iterator[Estimate]:
        """For each of the `owners` (covariates, columns): the sums of D times its modifying
        `columns`, each less its regression on the others'. A gap takes a plain value."""
        table, (narrow, places) = self.design.table, basis.narrowed(columns)
        coded = np.abs(basis.arm_codes).sum(axis=0).argmax()  # any arm whose codes are not all zero
        terms = narrow.matrix(basis.filled(table.values), np.full(len(table), coded))[places]
        by_arm = list(self._by_arm())
        for own in owners:
            given, parts = np.vstack([np.ones(len(table)), terms[~own]]), []
            for scores, weights in by_arm:
                root = np.sqrt(weights * table.represented)
                both = np.vstack([terms[own], *scores])
                both -= np.linalg.lstsq((given * root).T, (both * root).T)[0].T @ given
                rest = both[own.sum() :].reshape(len(scores), 1, -1, len(table))
                parts.append(both[: own.sum(), None] * rest * weights)
            found = self.design.mean(np.stack(parts, axis=1)) * float(table.weights.sum())
            errors = np.moveaxis(found.value - found.value[0], 0, -1)
            units = Units(np.ones(errors.shape[-1]), np.zeros(errors.shape[-1], np.intp), False)
            of_bias = Influence(units, errors, np.array([np.inf]))
            yield Estimate(found.value[0], (*found[0].influences, of_bias))
