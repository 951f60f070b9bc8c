"""One fit and its rivals, scored against a known truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from trialfuse.api.fit import Fit
from trialfuse.arrays import Floats
from trialfuse.fusion.regressions import RegressionBackend
from trialfuse.loading.new_rows import load_rows
from trialfuse.outcomes.measures import Measure
from trialfuse.simulation.simulate import Simulation
from trialfuse.studies.coverage import covered
from trialfuse.studies.validity.rivals import REGRESSIONS, Rivals
from trialfuse.tables.table import Schema, Table

_PEOPLE, _PEOPLE_WITH_INTERVALS = 200, 40


@dataclass(frozen=True)
class Known:
    """The truth about some people, and about their population. The control comes first."""

    people: pd.DataFrame
    responses: Floats  # (arms, outputs, people): each level's probability, or the mean
    arm_means: Floats  # (arms, outputs)
    residual_variance: float  # of a continuous outcome

    @staticmethod
    def of(sim: Simulation, arm_means: Floats) -> "Known":
        people, truth = sim.test_rows(_PEOPLE), sim.truth
        if sim.levels:
            chances = [truth.probabilities(people, arm).to_numpy().T for arm in sim.arms]
            return Known(people, np.array(chances), arm_means, np.nan)
        means = np.array([truth.mean(people, arm) for arm in sim.arms])
        residuals = people[sim.outcome] - means[people[sim.treatment], np.arange(len(people))]
        return Known(people, means[:, None], arm_means, float(np.mean(residuals**2)))

    def table(self, schema: Schema) -> Table:
        return load_rows(self.people, schema, range(len(schema.covariates)))[0]

    def excess_log_loss(self, predicted: Floats) -> float:
        """The divergence from the truth, over people and arms. A continuous outcome counts as
        normal with a known variance, so that only its mean is judged."""
        if self.responses.shape[1] == 1:
            return float(np.mean((predicted - self.responses) ** 2) / (2 * self.residual_variance))
        ratios = np.maximum(self.responses, 1e-12) / np.maximum(predicted, 1e-12)
        return float((self.responses * np.log(ratios)).sum(axis=1).mean())


def mean_weights(schema: Schema) -> Floats:
    """What turns a response into one number: for unordered levels, the last one's chance."""
    return schema.outcome.quantities[-1][1]


def judged_measures(schema: Schema) -> list[Measure]:
    """The headline, and the difference in what `mean_weights` gives."""
    difference = schema.outcome.difference(schema.outcome.quantities[-1][0])
    return [schema.outcome.headline if schema.outcome.is_ordered else difference, difference]


def true_value(measure: Measure, arm_means: Floats) -> float:
    return float(measure.shown(measure.compute(arm_means)))


def _effect_scores(fit: Fit, known: Known) -> dict[str, float | bool]:
    effects, (headline, difference) = fit.effects(), judged_measures(fit.description.schema)

    def rows(measure: Measure) -> pd.DataFrame:
        named = effects[effects["measure"] == measure.name]
        return named.drop_duplicates("estimator", keep="last").set_index("estimator")

    leading, truth = rows(headline), true_value(headline, known.arm_means)
    errors = rows(difference)["estimate"] - true_value(difference, known.arm_means)
    return {
        "headline_covered": bool(covered(leading.loc[["anchored"]], truth)),
        "fused_covered": bool(covered(leading.loc[["fused"]], truth)),
        **{f"{name}_squared_error": errors[name] ** 2 for name in ("trial", "anchored", "fused")},
        "consistent": fit.record.verdict.label == "consistent",
        "conflict": fit.record.verdict.label == "conflict",
    }


def _interval_scores(fit: Fit, known: Known) -> dict[str, float]:
    schema, table = fit.description.schema, known.table(fit.description.schema)
    few, weights = table.take(slice(_PEOPLE_WITH_INTERVALS)), mean_weights(schema)
    control, treated = weights @ known.responses[:, :, : len(few)]

    def share(arms: list[int], truth: Floats) -> float:
        _, lower, upper, _ = fit.record.predictor.summaries(few, arms, weights).T
        return float(np.mean((lower <= truth) & (truth <= upper)))

    return {
        "predictions_covered": (share([0], control) + share([1], treated)) / 2,
        "benefits_covered": share([1, 0], treated - control),
    }


def _losses(fit: Fit, known: Known) -> dict[str, float]:
    analysis, people = fit.with_rows(), known.table(fit.description.schema)
    backend, rivals = analysis.backend, Rivals(analysis.dataset, people)
    assert isinstance(backend, RegressionBackend)
    findimb = backend.published.averaged_prediction()
    predictions = {
        "trialfuse": np.array([fit.record.predictor.means(people, arm).T for arm in (0, 1)]),
        **{name: getattr(rivals, name) for name in REGRESSIONS},
        "findimb": findimb.responses(people, (0, 1)).mean(axis=1),
        "boosting": rivals.boosting,
    }
    return {f"{name}_loss": known.excess_log_loss(each) for name, each in predictions.items()}


def scores(fit: Fit, known: Known) -> dict[str, float | bool]:
    return _effect_scores(fit, known) | _interval_scores(fit, known) | _losses(fit, known)
