"""Gaps beside noise that is not of the family's shape."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import trialfuse as tf
from trialfuse.models.anchor import Anchor, thinned
from trialfuse.models.flexible import for_means
from trialfuse.models.likelihood import expansions
from trialfuse.models.noise_law import NoiseLaw, noise_of
from trialfuse.models.problem import build_problem
from trialfuse.models.remasking import _odds_of_gaps
from trialfuse.models.rows import Block
from trialfuse.outcomes.binary import Logistic
from trialfuse.outcomes.count import NegativeBinomial

QUICK = {"outcome": "y", "covariates": "all", "engine": "laplace", "trusted": ["x", "y"]}


def _mixture(rng, rows=40, copies=5):
    matrix = np.vstack([np.ones(copies * rows), rng.normal(size=(2, copies * rows))])
    matrix = np.vstack([matrix, np.zeros(copies * rows)])
    outcome = np.tile(rng.integers(2, size=rows), copies) * 1.0
    return Block(matrix, outcome, rng.integers(1, 4, rows) * 1.0, rng.normal(size=(copies, rows)))


def _expanded(block, point):
    found = expansions(Logistic(2), np.arange(3)[None], point[None], block)
    gradient = found.linear[0] - found.information[0] @ point
    return found.value(point[None])[0], gradient, found.information[0]


def _anchored(block, point, shares, tempers):
    eta = (point @ block.matrix[:3])[None, None]
    values = Logistic(2).log_likelihood(block.outcome, eta, np.zeros((1, 0)))
    values = values.reshape(block.log_shares.shape)
    shares = softmax(block.log_shares + values, axis=0) if shares is None else shares
    return Block(*list(vars(block).values())[:4], anchor=Anchor(shares, values, tempers))


def test_an_anchor_at_the_familys_own_posterior_is_the_usual_mixture():
    rng = np.random.default_rng(0)
    block, point = _mixture(rng), rng.normal(size=3)
    usual, found = (
        _expanded(b, point) for b in (block, _anchored(block, point, None, np.ones(40)))
    )
    assert found[1] == pytest.approx(usual[1])
    assert found[2] == pytest.approx(usual[2])


@pytest.mark.parametrize("away", [0.0, 2.0])
def test_an_anchors_derivatives_are_those_of_its_value(away):
    rng = np.random.default_rng(0)
    pilot, shares = rng.normal(size=3), rng.dirichlet(np.ones(5), 40).T
    block = _anchored(_mixture(rng), pilot, shares, rng.uniform(0.1, 1, 40))
    point = pilot + away * rng.normal(size=3)
    _, gradient, information = _expanded(block, point)
    for axis, step in enumerate(1e-5 * np.eye(3)):
        up, down = _expanded(block, point + step), _expanded(block, point - step)
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(gradient[axis], abs=1e-5)
        if not away:
            assert (down[1] - up[1]) / 2e-5 == pytest.approx(information[axis], abs=1e-4)


def test_a_completion_that_the_pilot_ruled_out_brings_no_great_gain():
    """The usual mixture's shares, reweighted, would gain 197 by fitting it."""
    anchor = Anchor(np.array([[0.95], [0.05]]), np.array([[0.0], [-200.0]]), np.ones(1))
    before, after = anchor.at(np.array([[0.0, -200.0], [-200.0, 0.0]])).value[:, 0]
    assert after < before - 100


def test_thinned_completions_keep_their_means():
    rng = np.random.default_rng(0)
    shares, places = rng.dirichlet(np.linspace(0.05, 1, 16), 20_000).T, np.arange(16.0)
    kept, found = thinned(shares, 8)
    assert (kept % 20_000 == np.arange(20_000)).all()
    errors = (found * (kept // 20_000)).sum(axis=0) - places @ shares
    assert abs(errors.mean()) < 4 * errors.std() / np.sqrt(20_000)
    assert errors.std() < 0.3  # eight plain draws have 1.2
    assert (np.sort(kept, axis=0)[1:] > np.sort(kept, axis=0)[:-1]).all()


def test_a_counts_law_is_a_mixture_of_negative_binomials():
    rng = np.random.default_rng(0)
    counts, exposures = rng.poisson(rng.gamma(0.5, 40, 200)) * 1.0, rng.uniform(0.5, 2, 200)
    eta, arm = rng.normal(size=200), rng.integers(2, size=200)
    law = NoiseLaw(rng.dirichlet(np.ones(3), 2).T, rng.normal(size=(3, 2)), rng.random((3, 2)))
    outcome, own = np.stack([counts, exposures]), np.zeros((1, 1))
    found = noise_of(NegativeBinomial(), outcome, eta[None, None], own, arm).log_parts(law)
    sizes, means = law.deviations[:, arm] ** -2, exposures * np.exp(eta + law.means[:, arm])
    wanted = stats.nbinom.logpmf(counts, sizes, sizes / (sizes + means))
    wanted = logsumexp(wanted, axis=0, b=law.shares[:, arm])
    assert logsumexp(found, axis=0) == pytest.approx(wanted)


def _hidden_by_outcome(rng, table, names):
    chances = 0.03 + 0.55 * table["y"].rank(pct=True)
    return table.assign(**{n: table[n].mask(rng.random(len(table)) < chances) for n in names})


def _outcome(rng, family, linear):
    rows = len(linear)
    whales = rng.gamma(4, 0.25, rows) * np.where(rng.random(rows) < 0.02, 30, 1)
    if family == "continuous":
        return linear + rng.lognormal(0, 0.8, rows)
    means = 2 * np.exp(linear / 4) * whales
    return rng.poisson(means) if family == "count" else means * (rng.random(rows) < 0.7)


@pytest.mark.parametrize("family", ["continuous", "count", "amount"])
@pytest.mark.parametrize("bend", [0.0, 1.0])
def test_a_long_tail_beside_gaps_is_no_curve(family, bend):
    rng = np.random.default_rng(0)
    x, z, treated = *rng.normal(size=(2, 12_000)), rng.integers(2, size=12_000)
    y = _outcome(rng, family, 2 * x + z + treated - bend * np.minimum(x**2, 6))
    table = _hidden_by_outcome(rng, pd.DataFrame({"x": x, "z": z, "t": treated, "y": y}), "xz")
    found = tf.markov_boundary(table, **QUICK, treatment="t", family=family).record
    assert found.curved == ("x",) * bool(bend)
    assert not found.modifiers


def _with_a_floor(rng, rows):
    """Neither the noise's spread nor its shape is the same for everyone."""
    x, z, treated = *rng.normal(size=(2, rows)), rng.integers(2, size=rows)
    y = np.maximum(2 * x + z + treated + 2 * rng.normal(size=rows), 0)
    return pd.DataFrame({"x": x, "z": z, "t": treated, "y": y})


def test_a_regression_finds_the_least_squares_of_complete_rows_under_any_noise():
    rng = np.random.default_rng(0)
    full = _with_a_floor(rng, 30_000)
    wanted = np.linalg.lstsq(full.assign(y=1.0), full["y"])[0][:3]
    found = tf.regress(_hidden_by_outcome(rng, full, "xz"), **QUICK, family="continuous").summary()
    found = found.loc[["x", "z", "t"]]
    assert (np.abs(found["mean"] - wanted) < 2.5 * found["sd"]).all()
    assert (found["sd"] < 0.03).all()


def test_the_observational_effect_is_that_of_complete_rows():
    rng = np.random.default_rng(0)
    x = rng.normal(size=12_000)
    treated = 1 * (1.5 * x > rng.logistic(size=12_000))
    y = 2 * x + treated + np.exp(0.3 * x) * (rng.exponential(size=12_000) - 1)
    full, trial = pd.DataFrame({"x": x, "t": treated, "y": y}), _with_a_floor(rng, 200)
    wanted, found = (
        tf.fit(table, trial.drop(columns="z"), **QUICK, treatment="t", family="continuous")
        .effects()
        .query("estimator == 'observational'")
        .iloc[0]
        for table in (full, _hidden_by_outcome(rng, full, "x"))
    )
    assert abs(found["estimate"] - wanted["estimate"]) < 2.5 * found["standard_error"]
    assert 0.75 < found["standard_error"] / wanted["standard_error"] < 2


@pytest.mark.parametrize("family", ["continuous", "count", "amount"])
@pytest.mark.parametrize("rows", [40, 900])
def test_any_columns_and_arms_in_either_order_of_the_rows(family, rows):
    """Residuals draw each gap once, so the order can tip a doubtful term."""
    rng = np.random.default_rng(0)

    def people(rows):
        x, arm = rng.normal(size=rows), np.arange(rows) % 3
        table = pd.DataFrame({"x": x, "kind": rng.choice(list("abc"), rows), "t": arm})
        table["site"] = rng.integers(60 if rows > 100 else 2, size=rows).astype(str)
        table["y"] = _outcome(rng, family, 2 * x + arm)
        return _hidden_by_outcome(rng, table, ["x", "kind"]).assign(site="s" + table["site"])

    table, trial = people(rows), people(150).assign(own=rng.normal(size=150))
    options = QUICK | {"covariates": ["x", "kind", "site", "own"], "treatment": "t"}
    first, second = (
        tf.fit(each, trial, **options, family=family)
        .effects()
        .query("estimator == 'observational'")
        for each in (table, table[::-1])
    )
    assert np.isfinite(first[["estimate", "standard_error"]]).all(axis=None)
    assert ((first["estimate"] - second["estimate"]).abs() < first["standard_error"]).all()


def test_one_wild_outcome_among_few_rows_leaves_the_shift_in_bounds():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25)
    y = np.append(1e7, rng.poisson(np.exp(x[1:] / 2)))
    table = pd.DataFrame({"x": np.where(np.arange(25) > 6, np.nan, x), "y": y})
    noise = tf.markov_boundary(table, **QUICK, family="count").searched.problem.noise
    assert noise.remasked.shift @ noise.precision @ noise.remasked.shift < 25


def test_the_odds_of_a_gap_follow_a_covariate_that_has_a_few_of_its_own():
    rng = np.random.default_rng(0)
    x, z, y = rng.normal(size=(3, 4000))
    table = pd.DataFrame({"x": np.where(z > rng.logistic(size=4000), np.nan, x), "z": z, "y": y})
    problem = tf.regress(table.assign(z=table["z"].mask(table.index < 20)), **QUICK).problem
    rows = problem.dataset.observational
    errors = np.log(_odds_of_gaps(problem, rows)[0]) - rows.values[1]
    assert np.nanmedian(np.abs(errors)) < 0.15


def test_a_huge_count_that_its_gap_explains_hides_no_covariate():
    rng = np.random.default_rng(0)
    x, z = np.append(16.0, np.exp(0.8 * rng.normal(size=5999)) / 1.3), rng.normal(size=6000)
    y = np.append(150_000, _outcome(rng, "count", 2 * x + z)[1:])
    table = _hidden_by_outcome(rng, pd.DataFrame({"x": x, "z": z, "y": y}), "x")
    table.loc[0, "x"] = np.nan
    found = tf.markov_boundary(table, **QUICK, family="count")
    assert found.covariates == ("x", "z")
    problem = found.searched.problem
    assert for_means(build_problem(problem.dataset, problem.options)).model.family.worth > 0.05
