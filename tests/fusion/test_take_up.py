"""Predictions for people who may not take the treatment that they are assigned."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import trialfuse as tf
from trialfuse.models import likelihood
from trialfuse.models.rows import Block
from trialfuse.outcomes.amount import TwoPart
from trialfuse.outcomes.count import NegativeBinomial
from trialfuse.tables.table import Table

ROLES = {"treatment": "arm", "outcome": "y", "covariates": ["x"], "received": "took"}
PEOPLE = pd.DataFrame({"x": [-1.5, 0.0, 1.5]})
EARLY = 0.4


def counts(rng, linear, took):
    """With many more zeros than a negative binomial has."""
    means = np.exp(1 + linear + 1.4 * took)
    return {"y": rng.poisson(means) * (rng.random(len(took)) < 0.6)}, 0.6 * means


def events(rng, linear, took):
    risks = expit(linear - 1.5 + 2.5 * took)
    return {"y": 1 * (rng.random(len(took)) < risks)}, risks


def amounts(rng, linear, took):
    means = np.exp(linear + took)
    return {
        "y": means * rng.exponential(size=len(took)) * (rng.random(len(took)) < 0.7)
    }, 0.7 * means


def crossing(rng, linear, took):
    """Weibull hazards, which cross."""
    shapes, ends = np.where(took, 1.8, 0.6), rng.uniform(0, 4, len(took))
    times = (rng.exponential(size=len(took)) / np.exp(linear)) ** (1 / shapes)
    risks = -np.expm1(-np.exp(linear) * EARLY**shapes)
    return {"y": np.minimum(times, ends), "event": 1 * (times < ends)}, risks


OPTIONS = {
    counts: {"family": "count"},
    events: {},
    amounts: {"family": "amount"},
    crossing: {"event": "event", "horizon": 1.5},
}


def people(rng, x, lean):
    """Their linear predictors, and whether they would comply. Both follow a hidden variable."""
    hidden = rng.normal(size=len(x))
    willing = rng.random(len(x)) < expit(1.5 * x + 2 * hidden)
    return 0.5 * x + lean * hidden, willing


def table(rng, law, rows, lean, is_trial):
    x, arm = rng.normal(size=rows), rng.integers(2, size=rows)
    linear, willing = people(rng, x, lean)
    took = arm * (willing | (not is_trial))
    return pd.DataFrame({"x": x, "arm": arm, "took": took} | law(rng, linear, took)[0])


def fitted(rng, law, lean, rows=6000, **options):
    tables = table(rng, law, 20_000, lean, False), table(rng, law, rows, lean, True)
    return tf.fit(tables[0].drop(columns="took"), tables[1], **ROLES, **OPTIONS[law], **options)


def true_benefits(rng, law, lean):
    linear, willing = people(rng, PEOPLE["x"].to_numpy().repeat(10**5), lean)
    means = [law(rng, linear, took)[1].reshape(len(PEOPLE), -1) for took in (willing, 0 * willing)]
    return (means[0] - means[1]).mean(axis=1)


@pytest.mark.parametrize("lean", [0.0, 0.6])
@pytest.mark.parametrize("law", OPTIONS)
def test_a_benefit_is_that_of_the_people_who_would_comply(law, lean):
    rng = np.random.default_rng(0)
    fit, true = fitted(rng, law, lean, rows=20_000), true_benefits(rng, law, lean)
    found = fit.benefit(PEOPLE, **({"time": EARLY} if law is crossing else {}))
    misses = (found["estimate"] - true).abs()
    assert (misses < 0.25 * np.abs(true)).all() and misses[1] < 0.13 * abs(true[1])


def test_those_who_would_not_comply_have_one_curve_under_both_arms():
    fit = fitted(np.random.default_rng(1), crossing, 0.0)
    for time in (0.2, 0.7, 2.0):
        found = fit.benefit(pd.DataFrame({"x": [-3.0]}), time=time).iloc[0]
        assert found["lower"] > -0.05 and found["upper"] < 0.05


def test_selection_is_not_taken_for_an_effect():
    def idle(rng, linear, took):
        return counts(rng, linear, 0 * took)

    rng = np.random.default_rng(2)
    registry, trial = table(rng, idle, 50_000, 0.8, False), table(rng, idle, 20_000, 0.8, True)
    naive = trial.query("abs(x) < 0.5").groupby("took")["y"].mean()
    for borrowing in ("none", "pooled"):
        fit = tf.fit(registry, trial, **ROLES, family="count", borrowing=borrowing)
        assert abs(fit.benefit(PEOPLE)["estimate"][1]) < 0.2 * (naive[1] - naive[0])


@pytest.mark.parametrize("law", [counts, events, crossing])
def test_limits_from_moments_are_those_from_draws_and_survive_saving(law, tmp_path):
    fit = fitted(np.random.default_rng(3), law, 0.6, rows=3000)
    everyone = pd.concat([PEOPLE, pd.DataFrame({"x": [np.nan]})], ignore_index=True)
    found = fit.benefit(everyone)
    loaded = tf.load(fit.save(tmp_path / "model.tfz", validate=False))
    pd.testing.assert_frame_equal(loaded.benefit(everyone), found)

    predictor = fit.record.predictor
    rows = Table(np.zeros(4), np.zeros(4, int), everyone.to_numpy().T, np.ones(4))
    weights = np.eye(predictor.outputs)[-(law is events)]
    for arms in ([1], [1, 0]):
        moments, draws = (
            replace(predictor, by_moments=by).summaries(rows, arms, weights)[:, :3]
            for by in (True, False)
        )
        assert (np.abs(moments - draws) / np.diff(draws[:, 1:])).max() < 0.2


def test_the_shape_of_amounts_is_not_taken_for_an_effect():
    """Who takes the treatment explains some of the spread that the registry leaves as noise."""

    def draw(rows, is_trial):
        x, hidden, arm = *rng.normal(size=(2, rows)), rng.integers(2, size=rows)
        took = 1 * (2 * hidden + rng.logistic(size=rows) > 2.5 - 3.5 * arm) if is_trial else arm
        found, means = amounts(rng, 0.5 * x + 0.8 * hidden, -took)
        return pd.DataFrame({"x": x, "arm": arm, "took": took, "mean": means} | found)

    rng = np.random.default_rng(5)
    tables = draw(10_000, False).drop(columns="took"), draw(12_000, True)
    fit = tf.fit(*tables, **ROLES, family="amount", trusted=["y"])
    true = draw(10**6, True).groupby("arm")["mean"].mean().diff()[1]
    assert fit.benefit(tables[1])["estimate"].mean() == pytest.approx(true, rel=0.25)


def test_an_amount_is_fitted_by_its_chance_and_its_mean_over_the_treatments():
    rng, family, rows = np.random.default_rng(6), TwoPart(centre=1.0), 20_000
    matrix = np.vstack([rng.normal(size=(2, 2 * rows)), np.zeros(2 * rows)])
    chances, columns, point = rng.dirichlet([1, 1], rows).T, np.arange(2), rng.normal(0, 0.5, 6)

    def pooled(at):
        logs, logits = (at[2:].reshape(2, 2).T @ matrix[:2]).reshape(2, 2, rows)
        some = chances * expit(logits)
        return (some * np.exp(logs)).sum(axis=0) / some.sum(axis=0), some.sum(axis=0)

    def value(at):
        means, some = pooled(at)
        eta = np.log([[means, some / (1 - some)]])
        return family.log_likelihood(y, eta, at[None, :2]).sum()

    point[:2], (means, some) = (0.0, 8.0), pooled(point)  # all but exponential
    y = rng.exponential(means) * (rng.random(rows) < some)
    block = Block(matrix, y, np.ones(rows), log_chances=np.log(chances))
    steps = 1e-5 * np.eye(6)
    slopes = [(value(point + step) - value(point - step)) / 2e-5 for step in steps]
    found = likelihood.value_and_gradient(family, columns, point, block)
    assert found == pytest.approx([value(point), *slopes], rel=1e-4, abs=1e-4)
    padded = np.append(point, [0.0, 0.0])[None]
    assert likelihood.mean_gradient(family, padded, block)[:6] == pytest.approx(found[1:])
    moved = [likelihood.value_and_gradient(family, columns, point + s, block) for s in steps[2:]]
    curvatures = (found - moved)[:, 3:] / 1e-5
    information = likelihood.expansions(family, columns[None], point[None], block).information
    assert np.abs(information[0, 2:, 2:] - curvatures).max() < 0.05 * curvatures.max()


def test_a_count_is_fitted_by_its_mean_rate_over_the_treatments():
    from scipy.stats import nbinom

    rng, family, rows = np.random.default_rng(4), NegativeBinomial(), 40
    matrix = np.vstack([rng.normal(size=(3, 2 * rows)), np.zeros(2 * rows)])
    chances, offset = rng.dirichlet([1, 1], rows).T, rng.normal(size=(1, 2 * rows))
    y, columns, point = 1.0 * rng.poisson(2, rows), np.arange(3), rng.normal(0, 0.5, 4)
    block = Block(matrix, y, np.ones(rows), offset=offset, log_chances=np.log(chances))

    def value(at):
        means = (chances * np.exp(at[1:] @ matrix[:3] + offset).reshape(2, rows)).sum(axis=0)
        return nbinom.logpmf(y, np.exp(-at[0]), 1 / (1 + means * np.exp(at[0]))).sum()

    slopes = [(value(point + step) - value(point - step)) / 2e-5 for step in 1e-5 * np.eye(4)]
    found = likelihood.value_and_gradient(family, columns, point, block)
    assert found == pytest.approx([value(point), *slopes], rel=1e-6)
    assert likelihood.log_likelihoods(family, columns, point[None], block) == pytest.approx(
        found[0]
    )
    padded = np.append(point, 0.0)[None]
    assert likelihood.mean_gradient(family, padded, block)[:4] == pytest.approx(found[1:])
