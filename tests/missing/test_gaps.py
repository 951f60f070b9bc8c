"""Completions against closed forms, exact tables, and fits to the data before they had gaps."""

import numpy as np
import pytest
from reference.gap_mixture import blank, correlated, dataset_of, mixture_fit, table_of
from scipy.special import expit, logsumexp
from scipy.stats import norm

from trialfuse.missing.model import fit_gap_model


def moments(filled, column):
    weights = np.exp(filled.log_weights)
    mean = (weights * filled.values[column]).sum(axis=1)
    return mean, (weights * (filled.values[column] - mean[:, None]) ** 2).sum(axis=1)


def predicted(model, values):
    return model.complete(table_of(values, np.zeros(np.shape(values)[1])), "prediction")


def population(random, rows, binary=False, randomized=False, shape=lambda values: values):
    """The first covariate confounds; the covariates explain 90% of a continuous outcome."""
    values = shape(correlated(random, 3, rows, 0.3))
    arm = random.random(rows) < (0.5 if randomized else expit(values[0]))
    linear = arm + 2 * values[0] + values[1] - values[2]
    if binary:
        return table_of(values, random.random(rows) < expit(linear), arm)
    return table_of(values, linear + 0.75 * random.standard_normal(rows), arm)


def skewed(values):
    return np.vstack([np.exp(0.6 * values[0]), values[1:]])


def two_valued(values):
    return np.vstack([values[:2] > 0.3, values[2]])


def test_normal_covariates_get_their_conditional_mean_and_variance():
    random = np.random.default_rng(0)
    model = fit_gap_model(dataset_of(blank(random, population(random, 20_000), [0, 1], 0.3)), 0)
    seen = np.linspace(-1.5, 1.5, 7)
    filled = predicted(model, [np.full(7, np.nan), np.full(7, np.nan), seen])
    for column in (0, 1):
        mean, variance = moments(filled, column)
        assert mean == pytest.approx(0.3 * seen, abs=0.04)
        assert variance == pytest.approx(1 - 0.3**2, abs=0.06)


@pytest.mark.parametrize("purpose", ["observational", "trial"])
def test_the_mixture_is_the_integral_of_a_sharp_likelihood(purpose):
    random = np.random.default_rng(1)
    values, slopes = correlated(random, 3, 20_000, 0.3), np.array([2.0, 1.0, -1.0])
    table = table_of(values, slopes @ values + 0.5 * random.standard_normal(20_000))
    table.values[:2, :500] = np.nan
    filled = fit_gap_model(dataset_of(table), 0).complete(table, purpose)
    outcome = table.outcome[:500]
    logs = norm.logpdf(outcome[:, None], np.tensordot(slopes, filled.values, 1), 0.5)
    left = slopes[:2] @ (0.3 + 0.7 * np.eye(2) - 0.3**2) @ slopes[:2]
    exact = norm.logpdf(outcome, (0.9 - 1) * values[2, :500], np.sqrt(left + 0.25))
    errors = logsumexp(logs + filled.log_weights, axis=1) - exact
    assert abs(errors.mean()) < 0.005
    assert errors.std() < 0.04


def test_only_the_observational_table_conditions_on_the_arm():
    random = np.random.default_rng(2)
    arm = random.integers(2, size=20_000)
    table = table_of([arm + random.standard_normal(20_000)], random.random(20_000), arm)
    table.values[0, :2_000] = np.nan
    model = fit_gap_model(dataset_of(table), 0)
    assert moments(model.complete(table, "observational"), 0)[0] == pytest.approx(
        arm[:2_000], abs=0.08
    )
    assert moments(model.complete(table, "trial"), 0)[0] == pytest.approx(0.5, abs=0.03)


def test_levels_have_the_probabilities_of_the_table():
    random = np.random.default_rng(3)
    chances = np.array([[0.9, 0.07, 0.03], [0.1, 0.3, 0.6]])
    seen = random.integers(2, size=2_000)
    level = (random.random((2_000, 1)) > chances.cumsum(axis=1)[seen]).sum(axis=1)
    table = table_of([level, 3 + 4 * seen], random.random(2_000))
    model = fit_gap_model(dataset_of(table, levels={0: 3}), 0)
    filled = predicted(model, [[np.nan, np.nan], [3, 7]])
    for row in (0, 1):
        found = np.bincount(filled.values[0, row].astype(int), np.exp(filled.log_weights[row]))
        assert found == pytest.approx(np.bincount(level[seen == row]) / sum(seen == row), abs=1e-3)


def test_a_level_follows_a_number_by_bayes_rule():
    random = np.random.default_rng(4)
    level = random.random(2_000) < 0.2
    table = table_of([level, level + random.standard_normal(2_000)], random.random(2_000))
    seen = np.linspace(-1.5, 2, 9)
    filled = predicted(fit_gap_model(dataset_of(table), 0), [np.full(9, np.nan), seen])
    assert moments(filled, 0)[0] == pytest.approx(expit(np.log(0.25) + seen - 0.5), abs=0.04)


def test_too_many_levels_to_list_are_thinned_without_bias():
    random = np.random.default_rng(5)
    chances = np.linspace(0.1, 0.6, 8)
    values = np.vstack([random.random((8, 2_000)) < chances[:, None], random.random(2_000)])
    model = fit_gap_model(dataset_of(table_of(values, values[:4].sum(axis=0) + values[8])), 0)
    filled = predicted(model, np.vstack([np.full((8, 2_000), np.nan), values[8]]))
    found = [moments(filled, column)[0].mean() for column in range(8)]
    assert found == pytest.approx(values[:8].mean(axis=1), abs=0.012)


def test_numbers_keep_their_distributions():
    random = np.random.default_rng(6)
    latent = correlated(random, 5, 6_000, 0.4)
    shapes = np.exp(latent[0]), norm.cdf(latent[1]), np.maximum(latent[2] - 0.5, 0)
    table = table_of([*shapes, np.digitize(latent[3], [-1, 0, 1.5]), latent[4]], latent[4] > 0)
    before = table.values.copy()
    table.values[:4, :2_000] = np.nan
    filled = fit_gap_model(dataset_of(table, outcome_levels=2), 0).complete(table, "prediction")
    weights = np.exp(filled.log_weights) / 2_000
    for values, real in zip(filled.values[:4], before[:4], strict=True):
        assert values.min() >= 0
        for point in np.quantile(real, [0.1, 0.5, 0.75, 0.95]):
            assert weights[values <= point].sum() == pytest.approx(np.mean(real <= point), abs=0.05)
    assert filled.values[1].max() <= 1
    assert set(filled.values[3].ravel()) == {0, 1, 2, 3}


@pytest.mark.parametrize(
    ("binary", "share", "shape"),
    [
        (False, 0.5, np.array),
        (False, 0.2, skewed),
        (False, 0.5, two_valued),
        (True, 0.2, np.array),
        (True, 0.5, two_valued),
    ],
)
def test_gaps_that_follow_outcome_and_arm_leave_the_regression_in_place(binary, share, shape):
    random = np.random.default_rng(7)
    full = population(random, 12_000, binary, shape=shape)
    table = blank(random, full, [0, 1], share)
    model = fit_gap_model(dataset_of(table, outcome_levels=2 * binary), 0)
    found = mixture_fit([(table, model.complete(table, "observational"))], binary)
    wanted = mixture_fit([(full, None)], binary)
    tolerance = 0.15 if binary else 0.05
    assert found == pytest.approx(wanted, abs=tolerance)
    complete_rows = table.take(~np.isnan(table.values).any(axis=0))
    assert mixture_fit([(complete_rows, None)], binary) != pytest.approx(wanted, abs=tolerance)


@pytest.mark.parametrize("binary", [False, True])
def test_a_confounder_that_the_trial_lacks_is_integrated_out(binary):
    random = np.random.default_rng(8)
    registry, trial = population(random, 4_000, binary), population(random, 2_000, binary, True)
    wanted = mixture_fit([(registry, None), (trial, None)], binary)
    trial.values[0] = np.nan
    model = fit_gap_model(dataset_of(registry, trial, outcome_levels=2 * binary, absent=[0]), 0)
    found = mixture_fit([(registry, None), (trial, model.complete(trial, "trial"))], binary)
    assert found == pytest.approx(wanted, abs=0.1 if binary else 0.03)


def test_a_covariate_that_only_the_trial_has_is_learned_there():
    random = np.random.default_rng(9)
    registry, trial = (
        table_of(correlated(random, 2, rows, 0.8), random.random(rows)) for rows in (500, 2_000)
    )
    registry.values[0] = np.nan
    registry.values[1, :3] = np.nan
    model = fit_gap_model(dataset_of(registry, trial, trial_only=[0]), 0)
    filled = model.complete(registry, "observational")
    assert filled.rows.tolist() == [0, 1, 2]
    assert np.isfinite(filled.values).all()
    mean, variance = moments(predicted(model, [[np.nan, np.nan], [-1, 1]]), 0)
    assert mean == pytest.approx([-0.8, 0.8], abs=0.12)
    assert variance == pytest.approx(0.36, abs=0.05)


def test_covariates_that_are_not_needed_are_integrated_out():
    random = np.random.default_rng(10)
    values = correlated(random, 3, 2_000, 0.6)
    model = fit_gap_model(dataset_of(table_of(values, range(2_000))), 0)
    rows = table_of([[np.nan, 0], [1, 1], [np.nan, np.nan]], [0, 0])
    filled = model.complete(rows, "prediction", needed=[0, 1])
    assert filled.rows.tolist() == [0]
    assert moments(filled, 0)[0] == pytest.approx(
        np.polyfit(values[1], values[0], 1).sum(), abs=0.04
    )


def test_frequency_weights_count_as_repeated_rows():
    random = np.random.default_rng(11)
    table = blank(random, population(random, 300), [0, 1], 0.3)
    counts = random.integers(1, 4, size=300)
    weighted = table_of(table.values, table.outcome, table.arm, counts)
    repeated = table.take(np.repeat(np.arange(300), counts))
    first, second = (fit_gap_model(dataset_of(each), 0).joint for each in (weighted, repeated))
    assert first.normal.covariance == pytest.approx(second.normal.covariance, abs=1e-8)
    assert first.coding.quantiles == pytest.approx(second.coding.quantiles, abs=1e-8)


def test_an_exact_copy_fills_its_twin():
    values = np.random.default_rng(12).lognormal(size=1_000)
    model = fit_gap_model(dataset_of(table_of([values, values], np.arange(1_000) % 7)), 0)
    mean, _ = moments(predicted(model, [[np.nan] * 3, [0.5, 1, 3]]), 0)
    assert mean == pytest.approx([0.5, 1, 3], rel=0.02)


def test_more_covariates_than_rows_give_no_false_certainty():
    random = np.random.default_rng(13)
    model = fit_gap_model(dataset_of(table_of(random.normal(size=(400, 100)), range(100))), 0)
    rows = random.normal(size=(400, 50))
    rows[0] = np.nan
    mean, variance = moments(predicted(model, rows), 0)
    assert mean.std() < 0.1
    assert variance == pytest.approx(1, abs=0.35)
