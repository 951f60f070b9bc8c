"""What a good analyst would use instead of trialfuse, for complete tables without weights.

The regressions get the columns that trialfuse searches: main effects under a tuned ridge, and
splines and interactions under ridges of their own where the data call for them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from trialfuse.arrays import Floats, Ints, Mask
from trialfuse.models.basis import Basis
from trialfuse.models.basis_fitting import build_basis
from trialfuse.models.problem import outcome_family
from trialfuse.outcomes.family import Family
from trialfuse.studies.validity.rivals_ridge import ABSENT, Penalty, Ridge, fit_ridge
from trialfuse.tables.table import Dataset, Table

_LEVEL, _EFFECT, _SLOPE = 5.0, 2.5, 0.3  # prior deviations; the last is where tuning starts
_CALIBRATION = 0.5  # of a prognostic score's slope, around one
_POOLING_TEST_LEVEL = 0.01  # the best of five levels on the tuning scenarios


@dataclass(frozen=True)
class Rivals:
    """Each method gives (arms, outputs, rows): what it expects of `people` under each arm."""

    dataset: Dataset
    people: Table
    flexible: bool = True  # offers splines and interactions

    @cached_property
    def _family(self) -> Family:
        return outcome_family(self.dataset)

    @cached_property
    def _basis(self) -> Basis:
        refined = range(len(self.dataset.schema.covariates) * self.flexible)
        return build_basis(self.dataset, curved=refined, modifying=refined)

    @property
    def _trial(self) -> Table:
        assert self.dataset.trial is not None
        return self.dataset.trial

    @cached_property
    def _both(self) -> Table:
        return self.dataset.observational.stack(self._trial)

    @cached_property
    def _both_matrix(self) -> Floats:
        return self._basis.matrix(self._both.values, self._both.arm)[:-1]

    @property
    def _in_trial(self) -> slice:
        return slice(len(self.dataset.observational), None)

    @cached_property
    def _people_matrices(self) -> list[Floats]:
        return [
            self._basis.matrix(self.people.values, np.full(len(self.people), arm))[:-1]
            for arm in range(self._basis.base_width)
        ]

    @cached_property
    def _penalty(self) -> Penalty:
        kinds = self._basis.kinds
        slope = min(_SLOPE, max(np.sum(kinds == 0), 1) ** -0.5)
        deviations = np.select([kinds < 0, kinds == 0], [_EFFECT, slope], ABSENT)
        deviations[0] = _LEVEL
        return Penalty(deviations, kinds)

    def _fit(self, rows: slice, penalty: Penalty) -> Ridge:
        return fit_ridge(
            self._family, self._both_matrix[:, rows], self._both.outcome[rows], penalty
        )

    def _predict(self, model: Ridge, columns: Callable[[Floats], Floats] = np.asarray) -> Floats:
        return np.stack([model.responses(columns(matrix)) for matrix in self._people_matrices])

    @cached_property
    def _registry_model(self) -> Ridge:
        return self._fit(slice(len(self.dataset.observational)), self._penalty)

    @cached_property
    def trial_ridge(self) -> Floats:
        return self._predict(self._fit(self._in_trial, self._penalty))

    @property
    def registry_only(self) -> Floats:
        return self._predict(self._registry_model)

    @cached_property
    def pooling(self) -> Floats:
        return self._predict(self._fit(slice(None), self._penalty))

    def _with_source(self, shrunken: bool) -> Ridge:
        """Each arm's level may differ in the trial. Those columns come last."""
        arms, usual = self._basis.base_width, self._penalty
        source = np.zeros((arms, len(self._both)))
        source[:, self._in_trial] = self._both_matrix[:arms, self._in_trial]
        penalty = Penalty(
            np.append(usual.deviations, usual.deviations[:arms]),
            np.append(
                usual.groups, 3 + np.minimum(np.arange(arms), 1) if shrunken else [-1] * arms
            ),
        )
        matrix = np.vstack([self._both_matrix, source])
        return fit_ridge(self._family, matrix, self._both.outcome, penalty)

    def _as_in_trial(self, matrix: Floats) -> Floats:
        return np.vstack([matrix, matrix[: self._basis.base_width]])

    @cached_property
    def _source_model(self) -> Ridge:
        return self._with_source(shrunken=False)

    @property
    def source_terms(self) -> Floats:
        return self._predict(self._source_model, self._as_in_trial)

    @property
    def shrunken_source_terms(self) -> Floats:
        """The differences in level and in effect each get a tuned ridge, so borrowing adapts."""
        return self._predict(self._with_source(shrunken=True), self._as_in_trial)

    @property
    def source_p_value(self) -> float:
        """Wald's test that the source terms are zero."""
        from scipy.special import chdtrc

        model, count = self._source_model, self._basis.base_width * self._family.predictors
        terms, covariance = model.point[-count:], np.linalg.inv(model.precision)[-count:, -count:]
        return float(chdtrc(count, terms @ np.linalg.solve(covariance, terms)))

    @property
    def test_then_pool(self) -> Floats:
        return self.trial_ridge if self.source_p_value < _POOLING_TEST_LEVEL else self.pooling

    @property
    def prognostic_score(self) -> Floats:
        """A regression of the trial on its arms and the registry's score."""
        family, arms = self._family, self._basis.base_width
        count, registry = family.predictors, self._registry_model
        prognostic = np.isin(self._basis.kinds, (0, 1))[:, None]

        def scored(matrix: Floats) -> Floats:
            return np.vstack([matrix[:arms], registry.linear(matrix * prognostic)])

        shared = registry.point[: family.own_count + count]
        penalty = Penalty(
            np.append(self._penalty.deviations[:arms], [_CALIBRATION] * count),
            np.full(arms + count, -1),
            np.concatenate([shared, np.zeros((arms - 1) * count), np.eye(count).ravel()]),
        )
        matrix = scored(self._both_matrix[:, self._in_trial])
        return self._predict(fit_ridge(family, matrix, self._trial.outcome, penalty), scored)

    @property
    def bias_correction(self) -> Floats:
        """The registry's model, plus a linear correction learned on the trial (after Kallus, Puli
        and Shalit 2018): free for each arm, and under tuned ridges for the covariates."""
        kinds = self._basis.kinds
        penalty = replace(
            self._penalty,
            deviations=np.where(kinds < 0, self._penalty.deviations, ABSENT),
            groups=np.where(kinds == 1, -1, kinds),
            centre=self._registry_model.point,
            holds_own=True,
        )
        return self._predict(self._fit(self._in_trial, penalty))

    @property
    def boosting(self) -> Floats:
        """Boosted stumps, stopped early, which beat deeper trees on the tuning scenarios. The
        source has a column for each arm."""
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
        from threadpoolctl import threadpool_limits

        linear, arms = self._basis.kinds <= 0, np.arange(self._basis.base_width)[:, None]

        def features(matrix: Floats, arm: Ints, in_trial: Mask) -> Floats:
            return np.vstack([matrix[linear], in_trial, in_trial & (arm == arms)]).T

        levels, everyone = self._family.level_count, np.ones(len(self.people), dtype=bool)
        learner = HistGradientBoostingClassifier if levels else HistGradientBoostingRegressor
        model = learner(learning_rate=0.3, max_iter=300, max_depth=1, max_bins=32)
        model.set_params(early_stopping=True, random_state=0)
        in_trial = np.arange(len(self._both)) >= len(self.dataset.observational)
        with threadpool_limits(1):
            model.fit(features(self._both_matrix, self._both.arm, in_trial), self._both.outcome)
            predict = model.predict_proba if levels else lambda rows: model.predict(rows)[:, None]
            matrices = zip(arms, self._people_matrices, strict=True)
            return np.stack([predict(features(each, arm, everyone)).T for arm, each in matrices])


REGRESSIONS = (
    "trial_ridge",
    "registry_only",
    "pooling",
    "source_terms",
    "shrunken_source_terms",
    "test_then_pool",
    "prognostic_score",
    "bias_correction",
)


def adjusted_means(dataset: Dataset) -> Floats:
    """(arms, outputs): the trial-only covariate-adjusted estimate. It standardizes a ridge on the
    main effects, and adds each arm's mean residual."""
    trial = dataset.trial
    assert trial is not None
    alone = Rivals(replace(dataset, observational=trial), trial, flexible=False)
    predicted = alone.trial_ridge
    residuals = outcome_family(dataset).observed(trial.outcome) - predicted
    own = [errors[:, trial.arm == arm].mean(axis=1) for arm, errors in enumerate(residuals)]
    return predicted.mean(axis=2) + own
