"""One suite for every family: values against SciPy, derivatives against differences."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

from trialfuse.models.likelihood import expansions, log_likelihoods, value_and_gradient
from trialfuse.models.rows import Block
from trialfuse.outcomes.amount import TwoPart
from trialfuse.outcomes.count import NegativeBinomial
from trialfuse.outcomes.hazards import Hazards
from trialfuse.outcomes.registry import OUTCOMES

LEVELS = {"binary": 2, "ordinal": 5, "categorical": 4}
EXPECTED_CURVATURE = ("NegativeBinomial", "TwoPart")  # in part, in place of the observed one
each_family = pytest.mark.parametrize(
    "family",
    [
        OUTCOMES[name].likelihood(LEVELS.get(name, 0), 3.0, 2.0, scale)
        for name in OUTCOMES
        for scale in (None, 10.0)
        if name != "survival"
    ]
    + [Hazards(horizon=2.0, knots=(1.0, 2.5), arms=2, causes=causes) for causes in (1, 2)],
    ids=lambda family: f"{type(family).__name__}-{family.normal_scale}",
)


def case(family, seed, rows=40, copies=1):
    rng = np.random.default_rng(seed)
    matrix = np.vstack([np.ones(rows * copies), rng.normal(size=(2, rows * copies))])
    point = 0.5 * rng.normal(size=family.own_count + 3 * family.predictors)
    count = family.level_count
    outcome = rng.integers(count, size=rows) * 1.0 if count else rng.normal(3, 2, rows)
    if isinstance(family, NegativeBinomial):
        outcome = np.stack([rng.negative_binomial(2, 0.3, rows), rng.uniform(0.9, 1.1, rows)])
    if isinstance(family, TwoPart):
        outcome = rng.gamma(6.0, 0.3, rows) ** 2 * (rng.random(rows) < 0.7)
    if isinstance(family, Hazards):
        times = rng.uniform(0, 4, rows).round(1)
        endings, arms = rng.integers(family.causes + 1, size=rows), rng.integers(2, size=rows)
        outcome = np.stack([times, endings, times * rng.random(rows) * (arms > 0), arms])
        matrix[2] = np.tile(arms, copies)
    shares = np.log(rng.dirichlet(np.ones(copies), rows).T) if copies > 1 else None
    padded = np.vstack([matrix, np.zeros(rows * copies)])
    return Block(padded, np.tile(outcome, copies), rng.integers(1, 4, rows) * 1.0, shares), point


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([(function(point + m) - function(point - m)) / (2 * step) for m in moves])


@each_family
def test_the_value_is_the_textbook_likelihood(family):
    block, point = case(family, 0)
    own = point[None, : family.own_count]
    linear = point[family.own_count :].reshape(1, 3, -1)
    levels = [str(level) for level in range(family.level_count)]
    named = {k: v[0] for k, v in family.coefficients(["i", "a", "b"], levels, linear, own).items()}
    x, y = block.matrix[:3], block.outcome
    kind = type(family).__name__
    if kind == "Logistic":
        expected = stats.bernoulli.logpmf(y, special.expit(np.array(list(named.values())) @ x))
    elif kind == "Linear":
        *slopes, deviation = named.values()
        expected = stats.norm.logpdf(y, np.array(slopes) @ x, deviation)
    elif kind == "NegativeBinomial":
        *slopes, excess = named.values()
        means = y[1] * np.exp(np.array(slopes) @ x)
        expected = stats.nbinom.logpmf(y[0], 1 / excess, 1 / (1 + excess * means))
    elif kind == "TwoPart":
        *slopes, spread, power = named.values()
        log_mean, log_odds = np.reshape(slopes, (2, 3)) @ x
        law = stats.gengamma((power * spread) ** -2, power)
        scale = np.exp(log_mean) / law.mean()
        density = law.logpdf(np.where(y > 0, y, 1.0) / scale) - np.log(scale)
        expected = stats.bernoulli.logpmf(y > 0, special.expit(log_odds)) + (y > 0) * density
    elif kind == "Hazards":
        rates = family.baselines(own)[0][:, y[3].astype(int)] * np.exp(linear[0].T @ x)[..., None]
        assert family.baselines(own)[..., :2].mean(axis=-1) == pytest.approx(1.0)

        def hazards(time, row):
            return rates[:, row, np.searchsorted(family.knots, time)] / family.horizon

        expected = [
            np.log([1.0, *hazards(time, row)])[int(ending)]
            - integrate.quad(
                lambda t, r: hazards(t, r).sum(), entry, time, (row,), points=(1, 2.5)
            )[0]
            for row, (time, ending, entry, _) in enumerate(y.T)
        ]
    elif kind == "ProportionalOdds":
        a, b, *cuts = named.values()
        below = special.expit(np.array([-np.inf, *cuts, np.inf])[:, None] - a * x[1] - b * x[2])
        expected = np.log(np.diff(below, axis=0)[y.astype(int), np.arange(len(y))])
    else:
        logits = np.vstack([np.zeros(len(y)), np.reshape(list(named.values()), (-1, 3)) @ x])
        expected = special.log_softmax(logits, axis=0)[y.astype(int), np.arange(len(y))]
    found = log_likelihoods(family, np.arange(3), point[None], block)[0]
    assert found == pytest.approx(expected @ block.weights, rel=1e-7)


@each_family
@pytest.mark.parametrize("copies", [1, 3])
@settings(max_examples=5, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10_000))
def test_gradients_match_differences(family, copies, seed):
    block, point = case(family, seed, copies=copies)
    columns = np.arange(3)
    expected = differences(lambda at: log_likelihoods(family, columns, at[None], block)[0], point)
    found = expansions(family, columns[None], point[None], block)
    assert found.linear[0] - found.information[0] @ point == pytest.approx(expected, abs=1e-5)
    assert value_and_gradient(family, columns, point, block)[1:] == pytest.approx(
        expected, abs=1e-5
    )


@each_family
@pytest.mark.parametrize("copies", [1, 3])
def test_the_information_at_the_maximum_is_the_negated_hessian(family, copies):
    from scipy.optimize import minimize

    rough = type(family).__name__ in EXPECTED_CURVATURE
    block, point = case(family, 1, rows=5000 if rough else 200, copies=copies)
    columns = np.arange(3)

    def loss(at):
        found = -value_and_gradient(family, columns, at, block)
        return found[0], found[1:]

    best = minimize(loss, point, jac=True, options={"gtol": 1e-7}).x
    expected = differences(lambda at: loss(at)[1], best)
    found = expansions(family, columns[None], best[None], block).information[0]
    if rough:
        ratios = np.linalg.eigvals(np.linalg.solve(expected, found)).real
        assert ratios == pytest.approx(1.0, abs=0.3)
    else:
        assert found == pytest.approx(expected, abs=1e-3)


@each_family
def test_a_padded_batch_equals_its_members_alone(family):
    block, point = case(family, 2)
    size = len(point) - family.predictors
    short = np.append(point[:size], np.zeros(family.predictors))
    batch = expansions(family, np.array([[0, 1, 2], [0, 2, 3]]), np.array([point, short]), block)
    alone = expansions(family, np.array([[0, 2]]), point[None, :size], block)
    assert batch.constant[1] == pytest.approx(alone.constant[0])
    assert batch.information[1, :size, :size] == pytest.approx(alone.information[0])


@each_family
def test_extreme_predictors_stay_finite_and_probabilities_sum_to_one(family):
    block, point = case(family, 3)
    point[family.own_count :] *= 5_000
    found = expansions(family, np.arange(3)[None], point[None], block)
    assert np.isfinite(found.constant).all() and np.isfinite(found.information).all()
    if family.level_count:
        eta = np.tile(np.linspace(-900, 900, 61), (1, family.predictors, 1))
        response = family.response(eta, point[None, : family.own_count])
        assert response.min() >= 0 and response.sum(axis=1) == pytest.approx(1.0)


@pytest.mark.parametrize(
    "name, levels", [("ordinal", 3), ("ordinal", 4), ("continuous", 0), ("count", 0), ("amount", 0)]
)
def test_the_prior_on_own_parameters_integrates_to_one(name, levels):
    family = OUTCOMES[name].likelihood(levels)
    axis = np.linspace(-14, 10, 481)
    grid = np.array(list(itertools.product(axis, repeat=family.own_count)))
    density = np.exp(family.own_prior(grid)[0]).reshape([len(axis)] * family.own_count)
    for _ in range(family.own_count):
        density = integrate.trapezoid(density, axis)
    assert density == pytest.approx(1.0, abs=1e-4)


@pytest.mark.parametrize("name", ["continuous", "count", "amount"])
def test_the_distribution_and_its_moments_are_those_of_the_likelihood(name):
    family = OUTCOMES[name].likelihood(0, 3.0, 2.0)
    own, eta = np.full((1, family.own_count), -0.7), np.full((1, family.predictors, 1), 0.2)
    step = 1.0 if name == "count" else 0.005
    values = np.arange(-20.0 * (name == "continuous"), 150.0, step)
    masses = np.exp(family.log_likelihood(values, eta.repeat(len(values), 2), own)[0])
    masses *= np.where((values == 0) & (name == "amount"), 1.0, step)
    mean = masses @ values
    assert masses.sum() == pytest.approx(1.0, abs=1e-4)
    assert family.response(eta, own).item() == pytest.approx(mean, rel=1e-4)
    moments = np.ravel(family.moments(np.zeros(1), eta, own))
    assert moments == pytest.approx([mean, masses @ (values - mean) ** 2], rel=1e-3)
    below = family.chances_below(np.array([0.0, 4.0]), np.zeros(1), eta, own).ravel()
    assert below == pytest.approx([masses[values <= edge].sum() for edge in (0, 4)], abs=2e-3)
