"""Unequal spread, and slopes that differ between cuts."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit

import trialfuse as tf
from trialfuse.models.likelihood import expansions, predictors
from trialfuse.models.rows import Block
from trialfuse.outcomes.bent import ARMS, Bend, bent
from trialfuse.outcomes.continuous import Linear
from trialfuse.outcomes.ordinal import ProportionalOdds

ROLES = {"outcome": "y", "treatment": "t", "covariates": ["a", "b", "c", "d"]}
BENDS = Bend("t", ARMS, (1,)), Bend("a", 0, (2,))
CUTS = np.array([[-2.0, -0.7, 0.7, 2.0], [-0.9, -0.3, 0.3, 0.9]])  # by arm: both extremes rise


def people(seed, rows):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    return rng, table.assign(d=0.7 * (table.c + table.d), t=rng.integers(2, size=rows))


def continuous(seed, rows, spread=lambda _: 1.0, noise=stats.norm):
    rng, table = people(seed, rows)
    return table.assign(
        y=table.a + 0.5 * table.t + spread(table) * noise.rvs(size=rows, random_state=rng)
    )


def by_arm_and_c(table):
    return (1 + 2 * table.t) * np.exp(0.4 * table.c)


def ordinal(seed, rows, cuts=lambda table: CUTS[table.t]):
    rng, table = people(seed, rows)
    latent = 0.8 * table.a.to_numpy() + rng.logistic(size=rows)
    return table.assign(y=(latent[:, None] > cuts(table)).sum(axis=1))


def chances(table, arm):
    return np.diff(expit(CUTS[arm] - 0.8 * table[["a"]].to_numpy()), prepend=0, append=1)


def bending(found):
    return set(found.spread["covariate"])


@cache
def fitted(family):
    if family == "ordinal":
        return tf.fit(ordinal(1, 4000), ordinal(2, 400), **ROLES, family=family)
    return tf.fit(continuous(1, 4000, by_arm_and_c), continuous(2, 300, by_arm_and_c), **ROLES)


def _normal_by_hand(point, matrix, outcome):
    deviation = 2.0 * np.exp(point[0] + point[1:3] @ matrix[1:3])
    return stats.norm.logpdf(outcome, 1.0 + 2.0 * point[3:] @ matrix[:3], deviation).sum()


def _ordinal_by_hand(point, matrix, outcome):
    shapes = np.array([[1, 1], [0.5**0.5, -(0.5**0.5)]])
    gaps = np.exp(point[:2] + matrix[1:3].T @ point[2:6].reshape(2, 2) @ shapes)
    cuts = np.cumsum(np.pad(gaps, ((0, 0), (1, 0))), axis=1)
    below = expit(cuts - cuts.mean(axis=1, keepdims=True) - (point[6:] @ matrix[:3])[:, None])
    return np.log(
        np.diff(below, prepend=0, append=1)[range(len(outcome)), outcome.astype(int)]
    ).sum()


@pytest.mark.parametrize(
    ("base", "by_hand"),
    [(Linear(centre=1.0, spread=2.0), _normal_by_hand), (ProportionalOdds(4), _ordinal_by_hand)],
)
def test_the_likelihood_and_its_derivatives_are_those_written_out(base, by_hand):
    rng, rows, family = np.random.default_rng(0), 4000, bent(base, BENDS)
    matrix = np.array([np.ones(rows), *rng.uniform(-1.5, 1.5, (2, rows)), np.zeros(rows)])
    point = rng.normal(0, 0.3, family.own_count + 3)
    at, bound = predictors(family, point[None], matrix[:3]), family.at(matrix)
    if base.level_count:
        outcome = 1.0 * (rng.random(rows) > bound.response(*at)[0].cumsum(axis=0)).sum(axis=0)
    else:
        means, variances = bound.moments(None, *at)
        outcome = rng.normal(means[0], np.sqrt(variances[0]))

    def value(at):
        return by_hand(at, matrix, outcome)

    def gradient(at):
        return optimize.approx_fprime(at, value, 1e-6)

    found = expansions(
        family, np.arange(3)[None], point[None], Block(matrix, outcome, np.ones(rows))
    )
    information = found.information[0]
    assert found.value(point[None])[0] == pytest.approx(value(point), abs=1e-4)
    assert found.linear[0] - information @ point == pytest.approx(gradient(point), abs=0.02)
    # The curvature leaves out terms whose mean is zero at the truth.
    sizes = np.sqrt(np.outer(*[np.diag(information)] * 2))
    assert np.abs((information + optimize.approx_fprime(point, gradient, 1e-3)) / sizes).max() < 0.1


def test_chances_stay_valid_for_any_parameters_and_people():
    rng, family = np.random.default_rng(0), bent(ProportionalOdds(9), BENDS)
    family = family.at(rng.normal(0, 100, (3, 50)))
    found = family.response(
        rng.normal(0, 30, (20, 1, 50)), rng.normal(0, 9, (20, family.own_count))
    )
    assert found.min() >= 0
    assert found.sum(axis=1) == pytest.approx(1.0)


def test_the_posterior_is_that_of_a_heteroskedastic_regression():
    table = continuous(3, 3000, by_arm_and_c)
    mean, logs = (np.column_stack([np.ones(3000), table.t, table[name]]) for name in "ac")
    best = optimize.minimize(
        lambda p: -stats.norm.logpdf(table.y, mean @ p[:3], np.exp(logs @ p[3:])).sum(), np.zeros(6)
    ).x
    weighted = mean / np.exp(logs @ best[3:])[:, None]
    errors = np.sqrt(np.diag(np.linalg.inv(weighted.T @ weighted)))
    summary = tf.markov_boundary(table, **ROLES).posterior().summary()
    assert summary["mean"][["intercept", "t", "a"]].to_numpy() == pytest.approx(best[:3], abs=0.005)
    assert summary["sd"][["intercept", "t", "a"]].to_numpy() == pytest.approx(errors, rel=0.1)
    slope = summary["mean"]["log residual sd: c (standardized)"]
    assert slope == pytest.approx(best[5] * table.c.std(), abs=0.005)


@pytest.mark.parametrize("spread", [lambda d: np.exp(0.3 * d.c), lambda d: d.c.abs()])
@pytest.mark.parametrize("noise", [stats.norm, stats.t(3)])
def test_a_covariate_that_acts_only_on_the_spread_is_in_the_boundary(spread, noise):
    found = tf.markov_boundary(continuous(0, 3000, spread, noise), **ROLES)
    assert found.covariates == found.models["covariates"][0] == ("a", "c")
    assert found.inclusion["c"] > 0.99
    assert found.spread[["covariate", "only"]].to_numpy().tolist() == [["c", True]]
    assert "not its centre, depends on c." in " ".join(str(found).split())


def test_no_covariate_stands_in_for_the_curve_of_another():
    assert bending(tf.markov_boundary(continuous(0, 60_000, lambda d: d.c.abs()), **ROLES)) == {"c"}


def test_the_selector_keeps_it():
    selector = pytest.importorskip("trialfuse.sklearn").MarkovBoundarySelector()
    table = continuous(0, 2000, lambda d: np.exp(0.3 * d.c))
    assert list(selector.fit(table[list("abcd")], table.y).get_feature_names_out()) == ["a", "c"]


@pytest.mark.parametrize("noise", [stats.norm, stats.t(3), stats.lognorm(1), stats.cauchy])
def test_constant_noise_of_any_shape_bends_nothing(noise):
    tables = (continuous(seed, 2000, noise=noise) for seed in range(10))
    found = [tf.markov_boundary(each.assign(b=each.b > 1.6), **ROLES) for each in tables]
    assert sum(bool(bending(each)) for each in found) <= 1


def test_an_outlier_in_a_small_group_does_not_make_it_noisy():
    table = continuous(0, 2000).assign(b=lambda d: 1 * (d.b > 1.6))
    table.loc[table.b.idxmax(), "y"] = 900.0
    assert not bending(tf.markov_boundary(table, **ROLES, always=["a", "b"], trusted=["y"]))


def test_an_exact_fit_has_no_spread():
    table = continuous(0, 500, lambda _: 0.0)
    assert not bending(tf.markov_boundary(table, **ROLES, trusted=list(table)))


def test_intervals_are_wider_in_the_noisier_arm_and_the_model_passes_its_checks():
    fit, new = fitted("continuous"), people(9, 50)[1].drop(columns="t")
    assert bending(fit.boundary) == {"t", "c"}
    assert not fit.modifiers
    assert fit.posterior_check().ok
    alone = tf.fit(None, continuous(2, 600, lambda d: 1 + 4 * d.t), **ROLES)
    widths = [alone.predict(new.assign(a=0.0), arm).eval("upper - lower").mean() for arm in (0, 1)]
    assert widths == pytest.approx(3.92 * np.array([1, 5]) / np.sqrt(300), rel=0.2)


def test_the_models_own_error_grows_with_the_noise():
    tables = (continuous(s, n, lambda d: np.exp(0.6 * d.c)) for s, n in ((1, 4000), (2, 3000)))
    fit = tf.fit(*(each.assign(y=each.y + each.a * each.b) for each in tables), **ROLES)
    new = pd.DataFrame({"a": 0.0, "b": 0.0, "c": [0.0, 2.0], "d": 0.0})
    typical, noisy = fit.predict(new, 0).eval("upper - lower")
    assert 2 < noisy / typical < np.exp(1.3)


def test_a_treatment_that_raises_both_extremes_is_predicted_and_named():
    fit, new = fitted("ordinal"), people(9, 200)[1].drop(columns="t")
    for arm in (0, 1):
        assert np.abs(fit.predict_proba(new, arm) - chances(new, arm)).to_numpy().mean() < 0.012
    assert bending(fit.boundary) == {"t"}
    assert "one odds ratio hides" in " ".join(str(fit).split())
    assert fit.posterior_check().ok


def test_the_trial_alone_can_ask_for_a_bend():
    registry, new = ordinal(1, 4000).query("t == 0"), people(9, 200)[1].drop(columns="t")
    fit = tf.fit(registry, ordinal(2, 600), **ROLES, family="ordinal")
    assert np.abs(fit.predict_proba(new, 1) - chances(new, 1)).to_numpy().mean() < 0.03
    assert "not_proportional" in [finding.code for finding in fit.findings]


def test_a_covariates_slope_may_differ_between_cuts():
    slopes = np.array([0.0, 0.15, 0.3, 0.45])
    tables = [
        ordinal(s, n, lambda d: CUTS[0] - d[["b"]].to_numpy() * slopes)
        for s, n in ((1, 20_000), (2, 300))
    ]
    fit = tf.fit(*tables, **ROLES, family="ordinal")
    ends = pd.DataFrame({"a": 0.0, "b": [-1.0, 1.0], "c": 0.0, "d": 0.0})
    above = 1 - fit.predict_proba(ends, 0).to_numpy().cumsum(axis=1)[:, :-1]
    assert np.diff(np.log(above / (1 - above)), axis=0)[0] / 2 == pytest.approx(slopes, abs=0.05)
    assert bending(fit.boundary) == {"b"}
    assert "not_proportional" not in [finding.code for finding in fit.findings]


def test_proportional_odds_bend_nothing():
    tables = (ordinal(seed, 2000, lambda _: CUTS[0]) for seed in range(10))
    found = [tf.markov_boundary(table, **ROLES, family="ordinal") for table in tables]
    assert sum(bool(bending(each)) for each in found) <= 1


def test_benefits_by_moments_agree_with_those_by_draws():
    predictor, scores = fitted("ordinal").record.predictor, np.arange(5.0)
    rows = fitted("ordinal").boundary.searched.problem.dataset.trial.take(slice(60))
    quick, slow = (
        replace(predictor, by_moments=flag).summaries(rows, [1, 0], scores)
        for flag in (True, False)
    )
    gaps, widths = np.abs(quick - slow), quick[:, 2] - quick[:, 1]
    # A 2.5% quantile of 500 draws errs by 0.03 of the interval's width.
    assert np.all(np.outer([0.02, 0.15, 0.15], widths) > gaps[:, :3].T) and gaps[:, 3].mean() < 0.05


@pytest.mark.parametrize("family", ["continuous", "ordinal"])
def test_a_bent_model_saves_and_reports(family, tmp_path):
    fit, new = fitted(family), people(9, 20)[1].drop(columns="t").mask(np.eye(20, 4, dtype=bool))
    loaded = tf.load(fit.save(tmp_path / "model.tfz", validate=False))
    pd.testing.assert_frame_equal(loaded.benefit(new), fit.benefit(new))
    pd.testing.assert_frame_equal(loaded.boundary.spread, fit.boundary.spread)
    words = "differ between the cuts" if family == "ordinal" else "weighted accordingly"
    assert words in loaded.report(tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("family", ["continuous", "ordinal"])
def test_gaps_and_streaming_give_the_same_bends(family, tmp_path):
    table = ordinal(4, 6000) if family == "ordinal" else continuous(4, 6000, by_arm_and_c)
    table.loc[::7, "c"] = table.loc[::11, "a"] = np.nan
    table.to_parquet(tmp_path / "table.parquet")
    held, streamed = (
        tf.markov_boundary(tmp_path / "table.parquet", **ROLES, family=family, **options)
        for options in ({}, {"memory": 0.001})
    )
    assert streamed.searched.problem.dataset.stream
    assert bending(held) == bending(streamed) == ({"t"} if family == "ordinal" else {"t", "c"})
    assert held.covariates == streamed.covariates


def test_regress_and_the_published_test_keep_the_straight_model():
    table = continuous(1, 4000, by_arm_and_c)
    assert not tf.regress(table, **ROLES).summary().index.str.contains("log residual").any()
    straight = {"splines": False, "interactions": False, "covariates": ["a"]}
    plain = tf.fit(table, continuous(2, 300, by_arm_and_c), **ROLES | straight)
    factors = [f.adjustment_sets["log_bayes_factor"].max() for f in (plain, fitted("continuous"))]
    assert factors[0] == pytest.approx(factors[1], abs=0.02)
