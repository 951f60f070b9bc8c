import numpy as np
import pytest
import statsmodels.formula.api as smf
from pandas import concat
from scipy import stats
from statsmodels.miscmodels.ordinal_model import OrderedModel

import trialfuse as tf
from trialfuse.loading.load import load_dataset
from trialfuse.loading.new_rows import load_rows
from trialfuse.options import Options
from trialfuse.outcomes.registry import OUTCOMES
from trialfuse.studies.validity.rivals import Rivals, adjusted_means
from trialfuse.studies.validity.rivals_ridge import ABSENT, Penalty, fit_ridge


def rivals_of(family="continuous", flexible=False, **settings):
    sizes = {"observational_rows": 4000, "trial_rows": 1000, "covariates": 2, "relevant": 2}
    sim = tf.simulate(family=family, slope=1.0, **sizes | settings)
    dataset = load_dataset(sim.observational, sim.trial, Options(**sim.roles))
    people = sim.test_rows(30).assign(treatment=1, source=1)
    table = load_rows(people, dataset.schema, range(len(sim.covariates)))[0]
    return Rivals(dataset, table, flexible), sim, people


def stacked(sim):
    return concat([sim.observational.assign(source=0), sim.trial.assign(source=1)])


@pytest.mark.parametrize(("family", "fit"), [("continuous", smf.ols), ("binary", smf.logit)])
def test_with_many_rows_each_rival_is_its_textbook_regression(family, fit):
    rivals, sim, people = rivals_of(family, confounding=1, trial_shift=0.5)
    usual = "outcome ~ treatment + x1 + x2"

    def expected(formula, table):
        return fit(formula, table).fit(disp=False).predict(people).to_numpy()

    slopes = fit(usual, sim.observational).fit(disp=False).params
    for name, values in {
        "trial_ridge": expected(usual, sim.trial),
        "registry_only": expected(usual, sim.observational),
        "pooling": expected(usual, stacked(sim)),
        "source_terms": expected(f"{usual} + source * treatment", stacked(sim)),
        "prognostic_score": expected(
            f"outcome ~ treatment + I({slopes['x1']} * x1 + {slopes['x2']} * x2)", sim.trial
        ),
    }.items():
        assert getattr(rivals, name)[1, -1] == pytest.approx(values, abs=0.015), name


def test_an_ordinal_ridge_is_ordered_logit():
    rivals, sim, people = rivals_of("ordinal")
    columns = ["treatment", "x1", "x2"]
    model = OrderedModel(sim.trial["outcome"], sim.trial[columns], distr="logit")
    expected = model.fit(method="bfgs", disp=False).predict(people[columns])
    assert pytest.approx(expected.to_numpy(), abs=0.005) == rivals.trial_ridge[1].T


def test_a_bias_correction_adds_the_trials_mean_residual_to_the_registrys_model():
    rivals, sim, people = rivals_of(confounding=0.7, selection=0, trial_rows=200)
    registry = smf.ols("outcome ~ treatment + x1 + x2", sim.observational).fit()
    residual = (sim.trial["outcome"] - registry.predict(sim.trial))[sim.trial["treatment"] == 1]
    expected = registry.predict(people) + residual.mean()
    assert rivals.bias_correction[1, 0] == pytest.approx(expected.to_numpy(), abs=0.01)


@pytest.mark.parametrize(("confounding", "kept"), [(0, "pooling"), (1, "trial_ridge")])
def test_the_pooling_test_is_walds(confounding, kept):
    rivals, sim, _ = rivals_of(confounding=confounding)
    model = smf.ols("outcome ~ source * treatment + x1 + x2", stacked(sim)).fit()
    wald = model.wald_test("source = 0, source:treatment = 0", use_f=False, scalar=True)
    assert stats.chi2.isf(rivals.source_p_value, 2) == pytest.approx(wald.statistic, rel=0.02)
    np.testing.assert_array_equal(rivals.test_then_pool, getattr(rivals, kept))


def test_the_tuned_penalty_finds_the_scale_of_the_slopes():
    rng = np.random.default_rng(0)
    columns = np.vstack([np.ones(400), rng.normal(size=(80, 400))])
    outcome = 0.125 * rng.choice([-1, 1], 60) @ columns[1:61] + rng.normal(size=400)
    groups = np.repeat([-1, 0, 1], [1, 60, 20])
    penalty = Penalty(np.repeat([5.0, 0.3, ABSENT], [1, 60, 20]), groups)
    found = fit_ridge(OUTCOMES["continuous"].likelihood(), columns, outcome, penalty).point[1:]
    ridge = np.diag(np.repeat([0.04, 64.0], [1, 60]))
    expected = np.linalg.solve(columns[:61] @ columns[:61].T + ridge, columns[:61] @ outcome)
    assert found[:61] == pytest.approx(expected, abs=0.01)
    assert not found[61:].any()


@pytest.mark.parametrize("name", ["shrunken_source_terms", "boosting"])
def test_flexible_rivals_follow_a_curve_and_the_trials_effect(name):
    pytest.importorskip("sklearn")
    rivals, sim, people = rivals_of(flexible=True, curved=0.5, confounding=1.2)
    assert np.mean((getattr(rivals, name)[1, 0] - sim.truth.mean(people, 1)) ** 2) < 0.12
    predicted = getattr(rivals, name)
    assert np.mean(predicted[1] - predicted[0]) == pytest.approx(-0.5, abs=0.3)  # the bias is 1


def test_the_adjusted_estimate_is_the_analysis_of_covariance():
    rivals, sim, _ = rivals_of()
    expected = smf.ols("outcome ~ treatment + x1 + x2", sim.trial).fit().params["treatment"]
    assert np.diff(adjusted_means(rivals.dataset)[:, 0])[0] == pytest.approx(expected, abs=1e-3)
