"""With gaps, a regression's intervals include the error of the model for gaps."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, softmax

import trialfuse as tf
from trialfuse.fusion.retrial import with_trial
from trialfuse.missing.coding import KNOTS
from trialfuse.models.gap_error import gap_error

QUICK = {"outcome": "y", "covariates": "all", "engine": "laplace", "trusted": ["x"]}


@pytest.mark.parametrize("seed", [0, 1])
def test_a_tail_that_the_gaps_hide_does_not_inflate_the_slope(seed):
    rng = np.random.default_rng(seed)
    x = np.maximum(rng.normal(size=1500) - 0.25, 0) * 2
    y = 2 * x + 0.75 * rng.normal(size=1500)
    hidden = rng.random(1500) < 0.05 + 0.9 * pd.Series(y).rank(pct=True)
    table = pd.DataFrame({"idle": rng.normal(size=1500), "x": np.where(hidden, np.nan, x), "y": y})
    if seed:
        slope = tf.markov_boundary(table, **QUICK, splines=False).posterior(["x"]).summary()
    else:
        slope = tf.regress(table, **QUICK).summary()
    assert abs(slope.loc["x", "mean"] - 2) < 3.5 * slope.loc["x", "sd"] < 0.35


def test_the_search_learns_a_hidden_tail():
    """Nothing here samples the model of gaps. Rows' order and the outcome's units play no part."""
    rng = np.random.default_rng(0)
    x = 2 * np.maximum(rng.normal(size=2000) - 0.25, 0)
    y = 2 * x + 0.75 * rng.normal(size=2000)
    hidden = rng.random(2000) < 0.05 + 0.9 * pd.Series(y).rank(pct=True)
    table = pd.DataFrame({"x": np.where(hidden, np.nan, x), "y": y})
    first, second = (
        tf.markov_boundary(each, **QUICK).searched.problem.gaps.joint.coding.quantiles[0]
        for each in (table, table[::-1].assign(y=lambda rows: 10 * rows["y"]))
    )
    assert first == pytest.approx(second)
    assert np.interp(1.5, KNOTS, first) == pytest.approx(np.quantile(x, ndtr(1.5)), rel=0.15)


def test_the_intercepts_error_is_that_of_theory():
    """With x missing at random and y always seen, the normal model's estimate has a closed form
    (Anderson 1957), whose spread over repeated samples the posterior's should match."""

    def sample(rng):
        x = rng.normal(size=1000)
        y = x + rng.normal(size=1000)
        return np.where(rng.random(1000) < 0.7, np.nan, x), y

    def intercept(x, y):
        seen = ~np.isnan(x)
        line = np.polyfit(y[seen], x[seen], 1)
        noise = np.var(x[seen] - np.polyval(line, y[seen]))
        slope = line[0] * y.var() / (noise + line[0] ** 2 * y.var())
        return y.mean() - slope * np.polyval(line, y.mean())

    rng = np.random.default_rng(0)
    spread = np.std([intercept(*sample(rng)) for _ in range(1000)])
    x, y = sample(rng)
    found = tf.regress(pd.DataFrame({"x": x, "y": y}), **QUICK).summary().loc["intercept"]
    assert found["sd"] == pytest.approx(spread, rel=0.2)
    assert found["mean"] == pytest.approx(intercept(x, y), abs=spread / 2)


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (["no", "yes"], {"family": "ordinal"}),
        ([0, 0, 0, 0, 1e9, 2e9, 7e9], {"family": "categorical"}),
        (np.arange(-40.0, 0), {"family": "continuous", "prior": tf.NormalPrior(3)}),
    ],
)
def test_any_column_and_family_whatever_the_order_of_the_rows(values, options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.choice(values, 120), "z": rng.choice(list("abc"), 120)})
    table = table.mask(rng.random((120, 2)) < 0.3).assign(y=rng.integers(3, size=120))
    first, second = (tf.regress(t, **QUICK, **options).summary() for t in (table, table[::-1]))
    assert np.isfinite(first).all(axis=None)
    assert ((first["mean"] - second["mean"]).abs() < 0.1 * first["sd"]).all()


def _spiked(rng, rows, bend):
    """A spike at zero with causes of its own, which no Gaussian copula has."""
    z = rng.normal(size=rows)
    x = (z > rng.logistic(size=rows)) * rng.gamma(2, 0.7, rows)
    treated = 1 * (x - 0.7 > rng.logistic(size=rows))
    odds = 1.5 * x - bend * np.maximum(x - 1, 0) - z + treated - 1
    y = 1 * (odds > rng.logistic(size=rows))
    hidden = rng.random(rows) < 0.15 + 0.6 * y
    return pd.DataFrame({"x": np.where(hidden, np.nan, x), "z": z, "treated": treated, "y": y})


@pytest.mark.parametrize("bend", [0.0, 1.5])
def test_a_large_tables_search_tells_a_curve_from_the_copulas_misfit(bend):
    table = _spiked(np.random.default_rng(0), 20_000, bend)
    found = tf.markov_boundary(table, **QUICK, treatment="treated").record
    assert found.curved == ("x",) * bool(bend)
    assert not found.modifiers


def test_the_tilt_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    table, trial = _spiked(rng, 6000, 0.0), _spiked(rng, 200, 0.0)
    fit = tf.fit(table, trial, **QUICK, treatment="treated")
    fit.save(tmp_path / "model.tfz")
    first, second = (
        each.record.predictor.fused.gaps.tilt for each in (fit, tf.load(tmp_path / "model.tfz"))
    )
    assert first.slopes == pytest.approx(second.slopes)


def test_counted_rows_of_whole_numbers_give_the_slopes_without_gaps():
    """Equal rows must not share their completions' error, which the joint fit would chase."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=20_000)
    x, w = np.exp(0.4 * z + 0.7 * rng.normal(size=20_000)).round(), rng.normal(z / 2).round()
    table = pd.DataFrame({"x": x, "w": w, "z": z.round()})
    table["y"] = 1 * (x + w - table["z"] - 1 > rng.logistic(size=20_000))
    for name in ("x", "w"):
        table[name] = table[name].mask(rng.random(20_000) < 0.15 + 0.65 * table["y"])
    counts = table.value_counts(dropna=False).rename("people").reset_index()
    options = QUICK | {"trusted": ["x", "w", "people"], "weights": "people"}
    problem = (found := tf.regress(counts, **options)).problem
    assert found.summary().loc[["x", "w", "z"], "mean"].tolist() == pytest.approx(
        [1, 1, -1], abs=0.15
    )
    assert gap_error(problem, found.columns, found.points.mean(axis=0))


def test_a_posterior_that_takes_in_a_heap_matches_quadrature():
    """Outcomes that zeros could explain, with the chance of a zero by the model's own quantiles."""
    rng = np.random.default_rng(0)
    x = 2 * np.maximum(rng.normal(size=6000) - 0.25, 0)
    y = 2 * x + 0.75 * rng.normal(size=6000)
    table = pd.DataFrame({"x": np.where(rng.random(6000) < 0.5, np.nan, x), "y": y})
    problem = tf.regress(table, **QUICK).problem
    rows = problem.dataset.observational
    found = problem.gaps.complete(rows, "observational")
    outcomes = rows.outcome[found.rows, None]
    edge = np.abs(outcomes[:, 0] - 2) < 0.7

    def zeros(values, log_weights):
        shares = softmax(log_weights - ((outcomes - 2 * values) / 0.75) ** 2 / 2, axis=1)
        return (shares * (values == 0)).sum(axis=1)[edge].mean()

    scores = np.linspace(-5, 5, 1001)
    values = np.interp(scores, KNOTS, problem.gaps.joint.coding.quantiles[0])
    exact = zeros(values, -(scores**2) / 2)
    assert zeros(found.values[0], found.log_weights) == pytest.approx(exact, rel=0.15)


@pytest.mark.parametrize("doses", [[0.25, 0.5, 0.75], [25, 50, 100, 200]])
def test_a_gap_gets_only_values_that_people_have(doses):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.choice(doses, 1000), "y": rng.integers(2, size=1000)})
    problem = tf.regress(table.assign(x=table["x"].mask(table.index < 400)), **QUICK).problem
    for purpose in ("observational", "prediction"):
        found = problem.gaps.complete(problem.dataset.observational, purpose)
        assert np.unique(found.values).tolist() == doses


@pytest.mark.parametrize(("bend", "memory"), [(0.0, 2.0), (0.3, 2.0), (0.0, 0.004)])
def test_skewed_noise_beside_gaps_is_no_curve(bend, memory):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, 12_000))
    y = x + bend * x**2 + z + rng.exponential(1.5, 12_000)
    table = pd.DataFrame({"x": np.where(rng.random(12_000) < 0.4, np.nan, x), "z": z, "y": y})
    found = tf.markov_boundary(table, **QUICK, family="continuous", memory=memory).record
    assert found.curved == ("x",) * bool(bend)


@pytest.mark.parametrize("modification", [0.0, 0.3])
def test_an_amounts_shape_by_arm_beside_gaps_is_no_modifier(modification):
    rng = np.random.default_rng(0)
    x, treated = rng.normal(size=12_000), rng.integers(2, size=12_000)
    shapes, paid = np.where(treated, 0.5, 2.0), rng.random(12_000) < 0.8
    y = paid * np.exp((0.6 + modification * treated) * x) * rng.gamma(shapes) / shapes
    table = pd.DataFrame({"x": np.where(rng.random(12_000) < 0.5, np.nan, x), "t": treated, "y": y})
    found = tf.markov_boundary(table, **QUICK, treatment="t").record
    assert found.modifiers == ("x",) * bool(modification)


def _confounded(rng, rows, hidden):
    x = rng.normal(size=rows)
    treated = 1 * ((1.5 * x if hidden else 0) > rng.logistic(size=rows))
    y = 2 * x + treated + 0.5 * rng.normal(size=rows)
    return pd.DataFrame({"x": np.where(rng.random(rows) < hidden, np.nan, x), "t": treated, "y": y})


def test_the_observational_effects_error_is_at_least_that_of_the_likelihood():
    """No estimate beats the maximum likelihood's, which has a closed form when only x has gaps
    (Anderson 1957), if x is normal in each arm."""

    def effect(table):
        known, seen = np.c_[np.ones(len(table)), table[["t", "y"]]], table["x"].notna()
        slopes, squares = np.linalg.lstsq(known[seen], table["x"][seen])[:2]
        filled = np.c_[known[:, :2], known @ slopes]
        gram = filled.T @ filled + np.diag([0, 0, squares[0] / seen.mean()])
        return np.linalg.solve(gram, filled.T @ table["y"])[1]

    rng = np.random.default_rng(0)
    spread = np.std([effect(_confounded(rng, 2000, 0.7)) for _ in range(300)])
    fit = tf.fit(_confounded(rng, 2000, 0.7), _confounded(rng, 200, 0), **QUICK, treatment="t")
    (error,) = fit.effects().query("estimator == 'observational'")["standard_error"]
    assert 0.85 * spread < error < 1.6 * spread


def test_another_trial_keeps_the_tilt_beside_a_covariate_of_its_own():
    rng = np.random.default_rng(0)
    table, trial = _spiked(rng, 6000, 0.0), _spiked(rng, 200, 0.0).assign(own=rng.normal(size=200))
    options = QUICK | {"covariates": ["x", "z", "own"], "treatment": "treated"}
    analysis = tf.fit(table, trial, **options).summaries.analysis
    again = with_trial(analysis, analysis.dataset.randomized.take(slice(150)))
    assert again.backend.problem.gaps.tilt is analysis.backend.problem.gaps.tilt is not None


@pytest.mark.parametrize("counted", [False, True])
def test_many_equal_rows_with_a_gap_make_no_curve(counted):
    rng = np.random.default_rng(0)
    x, (treated, sex) = rng.normal(size=10_000).round(2), rng.integers(2, size=(2, 10_000))
    table = pd.DataFrame({"x": np.where(rng.random(10_000) < 0.4, np.nan, x), "t": treated})
    table = table.assign(sex=sex, y=1 * (x + treated + sex - 1 > rng.logistic(size=10_000)))
    options = QUICK | {"treatment": "t"}
    if counted:
        table = table.value_counts(dropna=False).rename("n").reset_index()
        options |= {"weights": "n", "trusted": ["x", "n"]}
    found = tf.markov_boundary(table, **options).record
    assert not (found.curved or found.modifiers or (found.pairs["probability"] > 0.5).any())
